//! Files of named arrays.

use crate::java::convert::{IntoJava, into_java, parts};
use corten::files::{self, Archive, Entry};
use corten::{Result, Tensor};
use jni::JNIEnv;
use jni::objects::JObjectArray;
use std::path::Path;

into_java! {
    Archive: JObjectArray<'local>, "[Ljava/lang/Object;", |env, archive| {
        let (names, is_text, tensors): (Vec<String>, Vec<i64>, Vec<Tensor>) =
            archive.arrays.into_iter().map(|entry| (entry.name, i64::from(entry.is_text), entry.tensor)).collect();
        let metadata: Vec<String> = archive.metadata.into_iter().flat_map(<[String; 2]>::from).collect();
        let all = [names.into_java(env)?.into(), metadata.into_java(env)?.into(), is_text.into_java(env)?.into(), tensors.into_java(env)?.into()];
        parts(env, all)
    };
}

natives! {
    /// Returns the names, the metadata as alternating keys and values, 1 for each array of text, and the handles.
    fn load(path: String) -> Archive { files::load(Path::new(&path)) }

    fn save(path: String, arrays: Vec<Tensor>, names: Vec<String>, is_text: Vec<i64>, metadata: Vec<String>) -> () {
        let metadata = metadata.as_chunks().0.iter().cloned().map(<(String, String)>::from).collect();
        let entry = |((name, tensor), is_text)| Entry { name, tensor, is_text: is_text != 0 };
        let arrays = names.into_iter().zip(arrays).zip(is_text).map(entry).collect();
        files::save(Path::new(&path), &Archive { arrays, metadata })
    }
}
