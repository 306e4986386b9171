#pragma once

namespace braid::write {

void install_executor_hooks();

}  // namespace braid::write
