//! The compiler.

use super::{Handle, SUCCESS, Status, functions};
use std::ffi::{CString, c_char};
use std::ptr::null;

functions! {
    Nvrtc in ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so", "nvrtc64_130_0.dll", "nvrtc64_120_0.dll"];
    fn nvrtcVersion(&mut i32, &mut i32) -> Status;
    fn nvrtcGetNumSupportedArchs(&mut i32) -> Status;
    fn nvrtcGetSupportedArchs(*mut i32) -> Status;
    fn nvrtcCreateProgram(&mut Handle, *const c_char, *const c_char, i32, *const u8, *const u8) -> Status;
    fn nvrtcCompileProgram(Handle, i32, *const *const c_char) -> Status;
    fn nvrtcDestroyProgram(&mut Handle) -> Status;
    fn nvrtcGetCUBINSize(Handle, &mut usize) -> Status;
    fn nvrtcGetCUBIN(Handle, *mut u8) -> Status;
    fn nvrtcGetPTXSize(Handle, &mut usize) -> Status;
    fn nvrtcGetPTX(Handle, *mut u8) -> Status;
    fn nvrtcGetProgramLogSize(Handle, &mut usize) -> Status;
    fn nvrtcGetProgramLog(Handle, *mut u8) -> Status;
}

fn check(status: Status) -> Result<(), String> {
    if status == SUCCESS { Ok(()) } else { Err(format!("NVRTC reports error {status}")) }
}

impl Nvrtc {
    /// The major and the minor release.
    pub fn version(&self) -> [i32; 2] {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: this only writes the numbers.
        unsafe { (self.nvrtcVersion)(&mut major, &mut minor) };
        [major, minor]
    }

    /// The compute capabilities that it compiles for.
    pub fn architectures(&self) -> Result<Vec<i32>, String> {
        let mut count = 0;
        // SAFETY: the second call writes as many numbers as the first said.
        unsafe {
            check((self.nvrtcGetNumSupportedArchs)(&mut count))?;
            let mut known = vec![0; count as usize];
            check((self.nvrtcGetSupportedArchs)(known.as_mut_ptr())).map(|()| known)
        }
    }

    /// Machine code, or else PTX.
    pub fn compile(&self, source: &str, options: &[&str], is_native: bool) -> Result<Vec<u8>, String> {
        let text = |text: &str| CString::new(text).expect("sources and options have no NUL");
        let (source, options) = (text(source), options.iter().copied().map(text).collect::<Vec<_>>());
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (mut program, name) = (Handle::default(), c"corten.cu".as_ptr());
        // SAFETY: the strings outlive the program, and each output is as long as NVRTC says first.
        unsafe {
            check((self.nvrtcCreateProgram)(&mut program, source.as_ptr(), name, 0, null(), null()))?;
            let status = (self.nvrtcCompileProgram)(program, options.len() as i32, options.as_ptr());
            let (size, contents) = match status {
                SUCCESS if is_native => (self.nvrtcGetCUBINSize, self.nvrtcGetCUBIN),
                SUCCESS => (self.nvrtcGetPTXSize, self.nvrtcGetPTX),
                _ => (self.nvrtcGetProgramLogSize, self.nvrtcGetProgramLog),
            };
            let mut len = 0;
            let output = check(size(program, &mut len)).and_then(|()| {
                let mut bytes = vec![0; len];
                check(contents(program, bytes.as_mut_ptr())).map(|()| bytes)
            });
            (self.nvrtcDestroyProgram)(&mut program);
            match check(status) {
                Ok(()) => output,
                Err(failure) => {
                    Err(format!("{failure}: {}", String::from_utf8_lossy(&output?).trim_end_matches('\0')))
                }
            }
        }
    }
}
