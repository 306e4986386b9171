# Read after the Makefile by the scripts' builds. Compiling the server's headers once makes them twice as fast.
precompiled = obj/server.hpp
uses_server = $(filter-out obj/policy/% obj/write/plan/write_plan.o obj/write/plan/memory_shares.o,$(OBJS))

$(precompiled).gch: include/braid/pg/server.hpp Makefile
	@mkdir -p $(@D)
	echo '#include "braid/pg/server.hpp"' >$(precompiled)
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) -MD -MP -MF $(precompiled).d -x c++-header -o $@ $(precompiled)

$(uses_server): $(precompiled).gch
$(uses_server): private override CPPFLAGS := $(CPPFLAGS) -include $(precompiled)
-include $(precompiled).d
