#pragma once

#include "braid/pg/memory.hpp"

namespace braid::pg {

// Makes a struct into an executor node. It starts with a CustomScanState, and has kName, begin(), next() and end().
// The other life-cycle verbs are optional.
template <typename State>
class CustomNode {
public:
    static void register_methods() { RegisterCustomScanMethods(&kPlanMethods); }

    static CustomScan* make_plan() {
        CustomScan* plan = makeNode(CustomScan);
        plan->methods = &kPlanMethods;
        return plan;
    }

    static bool is(const Plan* plan) {
        return plan != nullptr && IsA(plan, CustomScan) &&
               reinterpret_cast<const CustomScan*>(plan)->methods == &kPlanMethods;
    }

    static State* state_of(void* node) { return static_cast<State*>(node); }

private:
    static Node* create_state(CustomScan* /*plan*/) {
        auto* state = reinterpret_cast<CustomScanState*>(make<State>());
        NodeSetTag(state, T_CustomScanState);
        state->methods = &kExecMethods;
        return reinterpret_cast<Node*>(state);
    }

    static constexpr CustomExecMethods exec_methods() {
        CustomExecMethods methods{};
        methods.CustomName = State::kName;
        methods.BeginCustomScan = [](CustomScanState* node, EState* estate, int flags) {
            state_of(node)->begin(estate, flags);
        };
        methods.ExecCustomScan = [](CustomScanState* node) { return state_of(node)->next(); };
        methods.EndCustomScan = [](CustomScanState* node) { state_of(node)->end(); };
        methods.ReScanCustomScan = [](CustomScanState* node) {
            if constexpr (requires(State state) { state.rescan(); }) {
                state_of(node)->rescan();
            } else {
                elog(ERROR, "%s cannot be rescanned", node->methods->CustomName);
            }
        };
        if constexpr (requires(State state) { state.explain(nullptr); }) {
            methods.ExplainCustomScan = [](CustomScanState* node, List* /*ancestors*/, ExplainState* output) {
                state_of(node)->explain(output);
            };
        }
        if constexpr (requires(State state) { state.explain(NIL, nullptr); }) {
            methods.ExplainCustomScan = [](CustomScanState* node, List* ancestors, ExplainState* output) {
                state_of(node)->explain(ancestors, output);
            };
        }
        if constexpr (requires(State state) { state.shut_down(); }) {
            methods.ShutdownCustomScan = [](CustomScanState* node) { state_of(node)->shut_down(); };
        }
        if constexpr (requires(State state) { state.shared_size(nullptr); }) {
            methods.EstimateDSMCustomScan = [](CustomScanState* node, ParallelContext* context) -> Size {
                return state_of(node)->shared_size(context);
            };
            methods.InitializeDSMCustomScan = [](CustomScanState* node, ParallelContext* context, void* memory) {
                elog(DEBUG2, "pg_braid ran %s in a parallel plan", State::kName);
                poison_new_shared_memory(memory, node->pscan_len);
                state_of(node)->create_shared(context, memory);
            };
            methods.ReInitializeDSMCustomScan = [](CustomScanState* node, ParallelContext* /*context*/, void* memory) {
                state_of(node)->reset_shared(memory);
            };
            methods.InitializeWorkerCustomScan = [](CustomScanState* node, [[maybe_unused]] shm_toc* contents,
                                                    void* memory) {
                if constexpr (requires(State state) { state.attach_shared(nullptr, nullptr); }) {
                    state_of(node)->attach_shared(memory, contents);
                } else {
                    state_of(node)->attach_shared(memory);
                }
            };
        }
        return methods;
    }

    static constexpr CustomScanMethods kPlanMethods{State::kName, create_state};
    static inline const CustomExecMethods kExecMethods = exec_methods();
};

}  // namespace braid::pg
