//! Files of named arrays.

use crate::java::convert::{IntoJava, into_java};
use crate::java::errors::jni_error;
use corten::files::{self, Archive};
use corten::{Result, Tensor};
use jni::JNIEnv;
use jni::objects::{JObject, JObjectArray};
use std::path::Path;

into_java! {
    // The names, the metadata as alternating keys and values, and the handles.
    Archive: JObjectArray<'local>, "[Ljava/lang/Object;", |env, archive| {
        let (names, tensors): (Vec<String>, Vec<Tensor>) = archive.arrays.into_iter().unzip();
        let metadata: Vec<String> = archive.metadata.into_iter().flat_map(<[String; 2]>::from).collect();
        let parts = env.new_object_array(3, "java/lang/Object", JObject::null()).map_err(jni_error)?;
        let values: [JObject; 3] = [names.into_java(env)?.into(), metadata.into_java(env)?.into(), tensors.into_java(env)?.into()];
        for (index, value) in (0..).zip(values) {
            env.set_object_array_element(&parts, index, value).map_err(jni_error)?;
        }
        Ok(parts)
    };
}

natives! {
    fn load(path: String) -> Archive { files::load(Path::new(&path)) }

    fn save(path: String, arrays: Vec<Tensor>, names: Vec<String>, metadata: Vec<String>) -> () {
        let metadata = metadata.as_chunks().0.iter().cloned().map(<(String, String)>::from).collect();
        files::save(Path::new(&path), &Archive { arrays: names.into_iter().zip(arrays).collect(), metadata })
    }
}
