#pragma once

namespace braid::backfill {

void install_launcher();

}  // namespace braid::backfill
