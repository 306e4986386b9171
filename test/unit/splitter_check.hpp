// The check on RecordSplitter that the unit test and the fuzzer share.
#pragma once

#include <string>
#include <string_view>

// Any bytes will do: the first few choose a format and a chunking, and the rest is the input. Returns what is wrong,
// or nothing if that chunking and a single pass both agree with a model that reads a byte at a time.
std::string check_splitter(std::string_view bytes);
