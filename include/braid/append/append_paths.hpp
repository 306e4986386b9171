#pragma once

namespace braid::append {

void install_append_paths();

}  // namespace braid::append
