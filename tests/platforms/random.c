// Stands in for bcryptprimitives.dll, which Windows has and Wine 8 lacks. Rust's standard library takes seeds from it.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) { return RtlGenRandom(bytes, (ULONG)count); }
