// Running the server's programs and waiting for things to happen.
#pragma once

#include <sys/types.h>
#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace support {

// Long enough that only a hang reaches it, on a busy machine with an assertion build.
inline constexpr std::chrono::seconds hang_deadline{120};

// Polls until the condition holds. Throws, naming `what`, when the deadline passes first.
void wait_until(const std::string& what, const std::function<bool()>& condition,
                std::chrono::milliseconds deadline = hang_deadline);

// Starts a program found on PATH, appending all it prints to `output`. `before_exec` runs in the child.
// The child gets SIGQUIT if this process dies, so that a crashed test leaves no server behind.
pid_t spawn(const std::vector<std::string>& command, const std::filesystem::path& output,
            const std::function<void()>& before_exec = {});

// Waits for a spawned program, and returns whether it succeeded.
bool reap(pid_t child);

// Runs a program to its end and returns what it printed. Throws if it fails.
std::string run(const std::vector<std::string>& command);

std::string read_file(const std::filesystem::path& path, std::size_t offset = 0);

// A private directory under TMPDIR, removed with its contents by the destructor.
class ScratchDirectory {
public:
    ScratchDirectory();
    ~ScratchDirectory();
    ScratchDirectory(const ScratchDirectory&) = delete;
    ScratchDirectory& operator=(const ScratchDirectory&) = delete;

    const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

}  // namespace support
