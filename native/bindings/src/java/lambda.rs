//! Calls back into Java. An exception from there stays pending, and is the one that the native's caller gets.

use super::convert::{FromJava, IntoJava, from_java};
use super::errors::jni_error;
use crate::registry::Handle;
use corten::transforms::Function;
use corten::{Error, Result, Tensor, invalid};
use jni::objects::{GlobalRef, JMethodID, JObject};
use jni::signature::{Primitive, ReturnType};
use jni::{JNIEnv, JavaVM};
use once_cell::sync::OnceCell;

/// A `dev.corten.internal.bridge.Lambda`. It is valid until the native returns.
pub(super) struct Lambda(jni::sys::jobject);

/// A `Lambda` that outlives the native, and runs on whichever Java thread calls it. It comes in a `Reference`, as a
/// strong one from here would keep its class loader alive.
pub(super) struct KeptLambda(JavaVM, GlobalRef);

/// A `java.lang.Runnable`. It is valid until the native returns, and a virtual thread keeps its carrier until then.
pub(super) struct Runnable(jni::sys::jobject);

from_java! {
    Runnable: JObject<'local>, "Ljava/lang/Runnable;", |_, raw| {
        if raw.is_null() { Err(invalid!("argument", "cannot be null")) } else { Ok(Runnable(raw.into_raw())) }
    };
    Lambda: JObject<'local>, "Ldev/corten/internal/bridge/Lambda;", |_, raw| Ok(Lambda(raw.into_raw()));
    GlobalRef: JObject<'local>, "Ljava/lang/Object;", |env, raw| env.new_global_ref(raw).map_err(jni_error);
    KeptLambda: JObject<'local>, "Ljava/lang/ref/Reference;", |env, raw| {
        Ok(KeptLambda(env.get_java_vm().map_err(jni_error)?, env.new_global_ref(raw).map_err(jni_error)?))
    };
}

impl Lambda {
    pub fn on<'local>(self, env: &JNIEnv<'local>) -> impl Function + use<'local> {
        // SAFETY: `call` keeps its local references in a frame of its own.
        let mut env = unsafe { env.unsafe_clone() };
        move |arguments| {
            // SAFETY: this is the object that the running native was given.
            let results = call(&mut env, &unsafe { JObject::from_raw(self.0) }, arguments)?;
            results
                .into_iter()
                .map(|x| x.ok_or_else(|| invalid!("transform", "the function returned null")))
                .collect()
        }
    }
}

impl Runnable {
    pub fn run(self, env: &mut JNIEnv) -> Result<()> {
        static RUN: OnceCell<JMethodID> = OnceCell::new();
        let run = RUN.get_or_try_init(|| env.get_method_id("java/lang/Runnable", "run", "()V"));
        let (run, void) = (*run.map_err(jni_error)?, ReturnType::Primitive(Primitive::Void));
        // SAFETY: the running native was given this object, whose `run` takes and returns nothing.
        unsafe { env.call_method_unchecked(JObject::from_raw(self.0), run, void, &[]) }
            .map(drop)
            .map_err(jni_error)
    }
}

impl KeptLambda {
    pub fn call(&self, arguments: Vec<Tensor>) -> Result<Vec<Option<Tensor>>> {
        let mut env = self.0.get_env().map_err(jni_error)?;
        let lambda = env.call_method(&self.1, "get", "()Ljava/lang/Object;", &[]).and_then(|value| value.l());
        let lambda = env.auto_local(lambda.map_err(jni_error)?);
        call(&mut env, &lambda, arguments)
    }
}

/// Lets `Thread.interrupt` end a native loop. The thread's flag stays set.
pub(super) fn watch_interrupts(vm: JavaVM) {
    static VM: OnceCell<JavaVM> = OnceCell::new();
    let _ = VM.set(vm);
    corten::transforms::set_interrupt_check(|| {
        let ask = |env: &mut JNIEnv| {
            let thread = env
                .call_static_method("java/lang/Thread", "currentThread", "()Ljava/lang/Thread;", &[])?
                .l()?;
            env.call_method(thread, "isInterrupted", "()Z", &[])?.z()
        };
        // A call that fails has left an exception pending, which must end the loop too.
        VM.get()
            .and_then(|vm| vm.get_env().ok())
            .is_some_and(|mut env| env.with_local_frame(4, ask).unwrap_or(true))
    });
}

/// Closes its handles, whether or not Java has already done so.
struct Lent(Vec<i64>);

impl Drop for Lent {
    fn drop(&mut self) {
        self.0.iter().for_each(|&handle| drop(Handle(handle as u64).close()));
    }
}

fn call(env: &mut JNIEnv, lambda: &JObject, arguments: Vec<Tensor>) -> Result<Vec<Option<Tensor>>> {
    // One native can make any number of calls, so their local references must not pile up.
    let outcome =
        env.with_local_frame(8, |env| Ok::<_, jni::errors::Error>(call_in_frame(env, lambda, arguments)));
    outcome.map_err(jni_error)?
}

fn call_in_frame(
    env: &mut JNIEnv,
    lambda: &JObject,
    arguments: Vec<Tensor>,
) -> Result<Vec<Option<Tensor>>, Error> {
    let mut lent = Lent(Vec::new());
    arguments.into_iter().try_for_each(|x| x.into_java(env).map(|handle| lent.0.push(handle)))?;
    let handles = lent.0.clone().into_java(env)?;
    let returned =
        env.call_method(lambda, "call", "([J)[J", &[(&handles).into()]).and_then(|value| value.l());
    let results = Lent(Vec::from_java(env, returned.map_err(jni_error)?.into())?);
    results.0.iter().map(|&handle| Option::from_java(env, handle)).collect()
}
