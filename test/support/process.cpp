#include "support/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <thread>
#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace support {

void wait_until(const std::string& what, const std::function<bool()>& condition, std::chrono::milliseconds deadline) {
    using namespace std::chrono_literals;
    const auto give_up = std::chrono::steady_clock::now() + deadline;
    for (auto interval = 1ms; !condition(); interval = std::min(2 * interval, 20ms)) {
        if (std::chrono::steady_clock::now() > give_up) throw std::runtime_error("gave up waiting until " + what);
        std::this_thread::sleep_for(interval);
    }
}

pid_t spawn(const std::vector<std::string>& command, const std::filesystem::path& output,
            const std::function<void()>& before_exec) {
    std::vector<char*> arguments;
    for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
    arguments.push_back(nullptr);

    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (child > 0) return child;

#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGQUIT);
#endif
    const int descriptor = open(output.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (descriptor < 0 || dup2(descriptor, STDOUT_FILENO) < 0 || dup2(descriptor, STDERR_FILENO) < 0) _exit(126);
    // The server's programs complain about a working directory that their user may not read.
    if (chdir(output.parent_path().c_str()) != 0) _exit(126);
    if (before_exec) before_exec();
    execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    _exit(127);
}

bool reap(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR) return false;
    }
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

std::string run(const std::vector<std::string>& command) {
    const ScratchDirectory scratch;
    const std::filesystem::path output = scratch.path() / "output";
    const bool succeeded = reap(spawn(command, output));
    std::string printed = read_file(output);
    if (!succeeded) throw std::runtime_error(command.front() + " failed:\n" + printed);
    return printed;
}

std::string read_file(const std::filesystem::path& path, std::size_t offset) {
    std::ifstream file(path, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(offset));
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
}

ScratchDirectory::ScratchDirectory() {
    // The name is short because a socket's whole path must fit in about 100 bytes.
    std::string name = std::filesystem::absolute(std::filesystem::temp_directory_path() / "braid-XXXXXX");
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), "mkdtemp " + name);
    path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

}  // namespace support
