//! The JNI face of the registry. `gradle/bridge.gradle` writes Java's side from the text of these files: a static
//! native for each function in `natives!`, with its `///` comment.

/// Declares natives by the Rust types of their arguments and results, which [`convert`] maps to Java's.
/// The body returns a `Result`, and `&mut JNIEnv` is in scope under the name in brackets, if one is given.
macro_rules! natives {
    ($($(#[$doc:meta])* fn $name:ident $([$env:ident])? ($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {
        $(
            $(#[$doc])*
            #[allow(non_snake_case, clippy::too_many_arguments)]
            extern "system" fn $name<'local>(
                mut env: jni::JNIEnv<'local>,
                _: jni::objects::JClass<'local>,
                $($argument: <$type as $crate::java::convert::FromJava>::Raw<'local>),*
            ) -> <$result as $crate::java::convert::IntoJava>::Raw<'local> {
                $crate::java::errors::guard(&mut env, |env| {
                    $(let $argument = <$type as $crate::java::convert::FromJava>::from_java(env, $argument)?;)*
                    $(let $env = &mut *env;)?
                    let result: corten::Result<$result> = $body;
                    $crate::java::convert::IntoJava::into_java(result?, env)
                })
            }
        )*

        pub(super) fn natives() -> Vec<$crate::java::load::Native> {
            vec![$($crate::java::load::Native {
                name: stringify!($name),
                descriptor: [
                    "(",
                    $(<$type as $crate::java::convert::FromJava>::DESCRIPTOR,)*
                    ")",
                    <$result as $crate::java::convert::IntoJava>::DESCRIPTOR,
                ].concat(),
                function: $name as *mut std::ffi::c_void,
            }),*]
        }
    };
}

mod codes;
mod convert;
mod errors;
mod exports;
mod lambda;
mod load;
mod text;
mod unload;
