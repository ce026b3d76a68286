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

std::string stem_of(const std::string& text) {
    return KERNEL_FOLDER "/" + std::to_string(std::hash<std::string>()(text));
}

// Other processes may be making the same file, so each writes its own and renames that.
std::string draft_of(const std::string& path) {
    static std::atomic<int> serial;
    return path + "." + std::to_string(getpid()) + "." + std::to_string(serial++);
}

void save(const std::string& text, const std::string& path) {
    std::string draft = draft_of(path);
    std::ofstream(draft) << text;
    std::rename(draft.c_str(), path.c_str());
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool compile(const std::string& arguments, const std::string& target, std::string& log) {
    std::string draft = draft_of(target);
    FILE* compiler = popen((COMPILER " " + arguments + " -o '" + draft + "' 2>&1").c_str(), "r");
    REQUIRE(compiler, "the C++ compiler did not start");
    for (char line[1024]; std::fgets(line, sizeof line, compiler);) log += line;
    return pclose(compiler) == 0 && std::rename(draft.c_str(), target.c_str()) == 0;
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
    std::string stem = stem_of(source);
    program->library = stem + ".so";
    if (exists(program->library)) return SUCCESS;

    size_t own = source.find("// End of the prelude.");
    std::string prelude = "#include \"" LANGUAGE "\"\n" + source.substr(0, own), header = stem_of(prelude) + ".h";
    if (!exists(header + ".gch")) {
        save(prelude, header);
        if (!compile("-x c++-header '" + header + "'", header + ".gch", program->log)) return COMPILATION_FAILED;
    }

    size_t start = source.rfind(" corten_") + 1;
    std::string name = source.substr(start, source.find('(', start) - start), heading = "//";
    for (int option = 0; option < count; option++) heading += std::string(" ") + options[option];
    save(heading + "\n" + source, stem + ".cu");
    save(source.substr(own) + "extern \"C\" const Kernel shim_kernel = describe<" + name + ">(" + name + ");\n",
         stem + ".cpp");

    // The C library is the process's own, since linking it is slow.
    std::string arguments =
        "-shared -nostdlib -fno-use-linker-plugin -pipe -include '" + header + "' '" + stem + ".cpp' -lgcc";
    if (!compile(arguments, program->library, program->log)) return COMPILATION_FAILED;
    return SUCCESS;
}
}
