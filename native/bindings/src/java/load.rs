//! Binds the natives when the library is loaded. Java says where its classes are, as a shaded jar renames them.

use jni::objects::JString;
use jni::sys::{JNI_ERR, JNI_VERSION_1_8, jint};
use jni::{JNIEnv, JavaVM, NativeMethod};
use parking_lot::Mutex;
use std::error::Error;
use std::ffi::c_void;

/// Holds the jar's version, the package of `Native` and the jar's roster of codes.
const PROPERTY: &str = "corten.binding";

/// The package of `Native`, with slashes.
pub(super) static PACKAGE: Mutex<String> = Mutex::new(String::new());

pub(super) struct Native {
    pub name: &'static str,
    pub descriptor: String,
    pub function: *mut c_void,
}

#[unsafe(no_mangle)]
extern "system" fn JNI_OnLoad(vm: JavaVM, _: *mut c_void) -> jint {
    let Ok(mut env) = vm.get_env() else { return JNI_ERR };
    let Err(reason) = bind(&mut env) else { return JNI_VERSION_1_8 };
    if !env.exception_check().unwrap_or(true) {
        let _ = env.throw_new("java/lang/UnsatisfiedLinkError", reason.to_string());
    }
    JNI_ERR
}

fn bind(env: &mut JNIEnv) -> Result<(), Box<dyn Error>> {
    let (key, descriptor) = (env.new_string(PROPERTY)?, "(Ljava/lang/String;)Ljava/lang/String;");
    let value =
        env.call_static_method("java/lang/System", "getProperty", descriptor, &[(&key).into()])?.l()?;
    let value = if value.is_null() { String::new() } else { env.get_string(&JString::from(value))?.into() };
    let own = env!("CARGO_PKG_VERSION");
    let [version, package, roster] = value.split(' ').collect::<Vec<_>>()[..] else {
        return Err(format!("this library is loaded only by the jar of Corten {own}").into());
    };
    if version != own {
        return Err(format!("the library is from Corten {own}, but the jar is from {version}").into());
    }
    if roster != super::codes::roster() {
        return Err("the library and the jar were built from different sources: their codes differ".into());
    }
    let package = package.replace('.', "/");
    PACKAGE.lock().clone_from(&package);
    let method = |native: Native| NativeMethod {
        name: native.name.into(),
        sig: native.descriptor.replace("dev/corten/internal/bridge", &package).into(),
        fn_ptr: native.function,
    };
    for (class, natives) in [("Native", super::exports::all()), ("NativeText", super::text::natives())] {
        let methods: Vec<_> = natives.into_iter().map(method).collect();
        env.register_native_methods(format!("{package}/{class}"), &methods)?;
    }
    super::lambda::watch_interrupts(env.get_java_vm()?);
    super::unload::stay_mapped();
    Ok(())
}
