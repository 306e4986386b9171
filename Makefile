# An ordinary PGXS build: make, make install, make installcheck. PG_CONFIG picks the server.

MODULE_big = pg_braid
EXTENSION = pg_braid
PG_CONFIG ?= pg_config

root := $(dir $(firstword $(MAKEFILE_LIST)))
files = $(sort $(patsubst $(root)%,%,$(wildcard $(root)$(1))))

SOURCES := $(sort $(patsubst $(root)%,%,$(shell find $(root)src/ -name '*.cpp')))
OBJS = $(SOURCES:src/%.cpp=obj/%.o)
DATA = $(call files,sql/extension/*.sql)
EXTRA_CLEAN = obj

REGRESS = $(basename $(notdir $(call files,sql/*.sql)))
REGRESS_OPTS = --encoding=UTF8 --no-locale
ISOLATION = $(basename $(notdir $(call files,test/isolation/specs/*.spec)))
ISOLATION_OPTS = --encoding=UTF8 --no-locale --inputdir=$(root)test/isolation

# As system headers, the server's own are exempt from -Wextra.
PG_CPPFLAGS += -I$(root)include -isystem $(shell $(PG_CONFIG) --includedir-server)
PG_CXXFLAGS += -std=c++20 -fno-exceptions -fno-rtti -fvisibility=hidden -Wall -Wextra
# Code without the server's headers uses assert(), which follows the server's own setting.
PG_CPPFLAGS += $(if $(findstring --enable-cassert,$(shell $(PG_CONFIG) --configure)),,-DNDEBUG)
SHLIB_LINK += -lstdc++
override with_llvm = no

# These goals set up their own server, so they have to work where there is no pg_config yet.
SCRIPT_GOALS = demo test bench fuzz lint soak upstream packages dist

ifneq ($(filter-out $(SCRIPT_GOALS),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS not found: install your server's development package (postgresql-server-dev-NN) or set PG_CONFIG)
endif
include $(PGXS)

obj/%.o: src/%.cpp $(root)Makefile
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d)
endif

.PHONY: $(SCRIPT_GOALS)
$(SCRIPT_GOALS):
	@$(root)scripts/$@
