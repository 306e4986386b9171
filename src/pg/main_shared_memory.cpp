#include "braid/pg/main_shared_memory.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::pg {
namespace {

shmem_request_hook_type previous_request_hook = nullptr;
shmem_startup_hook_type previous_startup_hook = nullptr;
List* blocks = NIL;

void request_blocks() {
    if (previous_request_hook != nullptr) {
        previous_request_hook();
    }
    for (const SharedBlock* block : each<const SharedBlock*>(blocks)) {
        RequestAddinShmemSpace(block->size());
        if (block->locks > 0) {
            RequestNamedLWLockTranche(block->name, block->locks);
        }
    }
}

void attach_blocks() {
    if (previous_startup_hook != nullptr) {
        previous_startup_hook();
    }
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    for (const SharedBlock* block : each<const SharedBlock*>(blocks)) {
        bool found = false;
        void* memory = ShmemInitStruct(block->name, block->size(), &found);
        block->attach(memory, !found);
    }
    LWLockRelease(AddinShmemInitLock);
}

}  // namespace

void request_shared_block(const SharedBlock* block) {
    if (blocks == NIL) {
        previous_request_hook = std::exchange(shmem_request_hook, request_blocks);
        previous_startup_hook = std::exchange(shmem_startup_hook, attach_blocks);
    }
    blocks = in_context(TopMemoryContext, [&] { return lappend(blocks, const_cast<SharedBlock*>(block)); });
}

}  // namespace braid::pg
