//! What must outlast Java's calls without keeping their class loader alive.

use crate::java::errors::jni_error;
use crate::java::unload::LAST_TASKS;
use corten::Error;
use jni::JNIEnv;
use jni::objects::{GlobalRef, JObject};

/// Waits in the JDK's code alone. A thread that Java starts has its starter's classes on its stack or in its context.
fn run_queued(env: &mut JNIEnv, queue: &JObject, last: &JObject) {
    let next = |env: &mut JNIEnv| {
        let reference = env.call_method(queue, "remove", "()Ljava/lang/ref/Reference;", &[])?.l()?;
        let is_last = env.is_same_object(&reference, last)?;
        if !is_last {
            env.call_method(&reference, "run", "()V", &[])?;
        }
        Ok::<_, jni::errors::Error>(is_last)
    };
    // A watch that fails stays active, for `Watch.collect` to try again.
    while !env.with_local_frame(4, next).unwrap_or(false) {
        let _ = env.exception_clear();
    }
}

fn name_thread(env: &mut JNIEnv, name: &str) -> jni::errors::Result<()> {
    let thread =
        env.call_static_method("java/lang/Thread", "currentThread", "()Ljava/lang/Thread;", &[])?.l()?;
    let name = env.new_string(name)?;
    env.call_method(thread, "setName", "(Ljava/lang/String;)V", &[(&name).into()]).map(drop)
}

natives! {
    /// Starts a daemon that runs each reference of a `ReferenceQueue` as a `Runnable`, until the last one comes.
    fn startReclaimer[env](queue: GlobalRef, last: GlobalRef) -> () {
        let vm = env.get_java_vm().map_err(jni_error)?;
        let work = move || {
            let Ok(mut env) = vm.attach_current_thread_as_daemon() else { return };
            let _ = env.with_local_frame(4, |env| name_thread(env, "Corten reclaimer"));
            let _ = env.exception_clear();
            run_queued(&mut env, &queue, &last);
            drop((queue, last));
        };
        let started = std::thread::Builder::new().name("corten-reclaim".into()).spawn(work);
        started.map(drop).map_err(|error| Error::Internal(format!("cannot start a thread: {error}")))
    }

    /// Runs a `Runnable` once the class loader is gone. It must not refer to that loader's classes.
    fn atUnload(task: GlobalRef) -> () { LAST_TASKS.lock().push(task); Ok(()) }
}
