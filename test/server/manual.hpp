#pragma once

#include <string>
#include <vector>

// The blocks of SQL in a page of the manual, from the given heading on.
std::vector<std::string> sql_examples(const std::string& page, const std::string& heading = "");
