// NVRTC, as the host's C++ compiler. Each source stays in KERNEL_FOLDER, under a line with its options, for
// compile.py to give to the real one.

#include <atomic>
#include <cstring>
#include <fstream>
#include <string>

#include <pthread.h>
#include <unistd.h>

#include "shim.h"

namespace {

enum Status { SUCCESS, COMPILATION_FAILED = 6 };

struct Program {
    std::string source, library, log;
};

int size_of(const std::string& text, size_t* size) { return *size = text.size() + 1, SUCCESS; }
int copy(const std::string& text, char* target) { return std::strcpy(target, text.c_str()), SUCCESS; }

size_t stack_bytes() {
    pthread_attr_t attributes;
    size_t bytes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstacksize(&attributes, &bytes);
    return pthread_attr_destroy(&attributes), bytes;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = release() / 1000, *minor = release() / 10 % 100, SUCCESS; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, SUCCESS; }
int nvrtcGetSupportedArchs(int* known) { return known[0] = release() < 13000 ? 70 : 75, known[1] = 80, SUCCESS; }
int nvrtcCreateProgram(Program** program, const char* source) {
    return *program = new Program{source, "", ""}, SUCCESS;
}
int nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return size_of(program->library, size); }
int nvrtcGetCUBIN(Program* program, char* target) { return copy(program->library, target); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return size_of(program->library, size); }
int nvrtcGetPTX(Program* program, char* target) { return copy(program->library, target); }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return size_of(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* target) { return copy(program->log, target); }

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
    REQUIRE(stack_bytes() > 8 << 20, "the compiler may overflow this stack");
    if (panel().is_hollow) return SUCCESS;
    const std::string& source = program->source;
    std::string stem = KERNEL_FOLDER "/" + std::to_string(std::hash<std::string>()(source));
    program->library = stem + ".so";
    if (access(program->library.c_str(), F_OK) == 0) return SUCCESS;

    // Other processes may be compiling the same source.
    static std::atomic<int> serial;
    std::string own = stem + "." + std::to_string(getpid()) + "." + std::to_string(serial++), heading = "//";
    for (int option = 0; option < count; option++) heading += std::string(" ") + options[option];
    size_t start = source.rfind(" corten_") + 1;
    std::string name = source.substr(start, source.find('(', start) - start);
    std::ofstream(own + ".text") << heading << "\n"
                                 << source << "#ifndef __CUDACC__\n"
                                 << "extern \"C\" const Kernel shim_kernel = describe<" << name << ">(" << name
                                 << ");\n#endif\n";

    // The C library is the process's own, since linking it is slow.
    std::string command = COMPILER " -shared -nostdlib -fno-use-linker-plugin -pipe -include '" LANGUAGE "' -x c++ '" +
                          own + ".text' -lgcc -o '" + own + "' 2>&1";
    FILE* compiler = popen(command.c_str(), "r");
    REQUIRE(compiler, "the C++ compiler did not start");
    for (char line[1024]; std::fgets(line, sizeof line, compiler);) program->log += line;
    if (pclose(compiler) != 0) return COMPILATION_FAILED;
    std::rename((own + ".text").c_str(), (stem + ".cu").c_str());
    std::rename(own.c_str(), program->library.c_str());
    return SUCCESS;
}
}
