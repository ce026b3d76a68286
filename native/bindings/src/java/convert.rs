//! How Rust types cross JNI. A row's descriptor also gives the type in Java's declaration.

use super::codes::CPU;
use super::errors::jni_error;
use crate::registry::Handle;
use corten::{Device, Result, Scalar, Tensor, invalid};
use jni::JNIEnv;
use jni::objects::{GlobalRef, JFloatArray, JIntArray, JLongArray, JObject, JObjectArray, JString};
use smallvec::SmallVec;
use std::ops::Deref;
use std::sync::OnceLock;

pub(super) trait FromJava: Sized {
    type Raw<'local>;
    const DESCRIPTOR: &'static str;

    fn from_java<'local>(env: &mut JNIEnv<'local>, raw: Self::Raw<'local>) -> Result<Self>;
}

pub(super) trait IntoJava {
    type Raw<'local>: Default;
    const DESCRIPTOR: &'static str;

    fn into_java<'local>(self, env: &mut JNIEnv<'local>) -> Result<Self::Raw<'local>>;
}

macro_rules! from_java {
    ($($type:ty: $raw:ty, $descriptor:literal, |$env:pat_param, $value:ident| $body:expr;)*) => {$(
        impl FromJava for $type {
            type Raw<'local> = $raw;
            const DESCRIPTOR: &'static str = $descriptor;

            #[inline(always)]
            fn from_java<'local>($env: &mut JNIEnv<'local>, $value: Self::Raw<'local>) -> Result<Self> {
                $body
            }
        }
    )*};
}

macro_rules! into_java {
    ($($type:ty: $raw:ty, $descriptor:literal, |$env:pat_param, $value:ident| $body:expr;)*) => {$(
        impl IntoJava for $type {
            type Raw<'local> = $raw;
            const DESCRIPTOR: &'static str = $descriptor;

            #[inline(always)]
            fn into_java<'local>(self, $env: &mut JNIEnv<'local>) -> Result<Self::Raw<'local>> {
                let $value = self;
                $body
            }
        }
    )*};
}

pub(super) use {from_java, into_java};

/// A Java `int[]`, which holds axes.
pub(super) struct Axes(SmallVec<[i64; 8]>);

impl Deref for Axes {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        &self.0
    }
}

/// A Java number crosses as its bits and whether it is a double or a long.
pub(super) fn number(is_double: bool, bits: i64) -> Scalar {
    if is_double { Scalar::Float(f64::from_bits(bits as u64)) } else { Scalar::Int(bits) }
}

#[cold]
fn null_array() -> corten::Error {
    invalid!("argument", "an array cannot be null")
}

/// A count or a size that Java gives as a signed number.
pub(super) fn count(op: &'static str, given: i64) -> Result<usize> {
    Ok(corten::ops::sizes(op, &[given])?[0])
}

pub(super) fn device(code: i64) -> Device {
    match code {
        0.. => Device::Gpu(code as usize),
        CPU => Device::Cpu,
        _ => Device::LogicalCpu((CPU - 1 - code) as usize),
    }
}

pub(super) fn device_code(device: Device) -> i64 {
    match device {
        Device::Gpu(ordinal) => ordinal as i64,
        Device::Cpu => CPU,
        Device::LogicalCpu(ordinal) => CPU - 1 - ordinal as i64,
    }
}

fn optional<T>(present: bool, value: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    present.then(value).transpose()
}

/// All the elements of a Java array. Reading those cannot throw, so this spares the call that asks whether it did.
macro_rules! elements {
    ($env:ident, $array:ident, $read:ident, $list:ty) => {{
        let (len, env) = ($env.get_array_length(&$array).map_err(jni_error)?, $env.get_raw());
        let mut values = <$list>::with_capacity(len as usize);
        // SAFETY: the array is not null and has this type and length, and the call writes every element.
        unsafe {
            (**env).$read.expect("every JVM has it")(env, $array.as_raw(), 0, len, values.as_mut_ptr());
            values.set_len(len as usize);
        }
        values
    }};
}

from_java! {
    bool: u8, "Z", |_, raw| Ok(raw != 0);
    i32: i32, "I", |_, raw| Ok(raw);
    i64: i64, "J", |_, raw| Ok(raw);
    f32: f32, "F", |_, raw| Ok(raw);
    f64: f64, "D", |_, raw| Ok(raw);
    Handle: i64, "J", |_, raw| if raw == 0 { Err(null_array()) } else { Ok(Handle(raw as u64)) };
    Tensor: i64, "J", |env, raw| Handle::from_java(env, raw)?.get();
    Option<Tensor>: i64, "J", |env, raw| optional(raw != 0, || Tensor::from_java(env, raw));
    Device: i32, "I", |_, code| Ok(device(code.into()));
    String: JString<'local>, "Ljava/lang/String;", |env, raw| Ok(env.get_string(&raw).map_err(jni_error)?.into());
    Vec<i64>: JLongArray<'local>, "[J", |env, raw| Ok(elements!(env, raw, GetLongArrayRegion, Vec<i64>));
    Option<Vec<i64>>: JLongArray<'local>, "[J", |env, raw| optional(!raw.is_null(), || Vec::from_java(env, raw));
    Axes: JIntArray<'local>, "[I", |env, raw| {
        Ok(Axes(elements!(env, raw, GetIntArrayRegion, SmallVec<[i32; 8]>).iter().map(|&axis| axis.into()).collect()))
    };
    Option<Axes>: JIntArray<'local>, "[I", |env, raw| optional(!raw.is_null(), || Axes::from_java(env, raw));
    Vec<Tensor>: JLongArray<'local>, "[J", |env, raw| {
        Vec::<i64>::from_java(env, raw)?.into_iter().map(|handle| Tensor::from_java(env, handle)).collect()
    };
    Vec<Option<Tensor>>: JLongArray<'local>, "[J", |env, raw| {
        Vec::<i64>::from_java(env, raw)?.into_iter().map(|handle| Option::from_java(env, handle)).collect()
    };
    Vec<f32>: JFloatArray<'local>, "[F", |env, raw| Ok(elements!(env, raw, GetFloatArrayRegion, Vec<f32>));
    Vec<String>: JObjectArray<'local>, "[Ljava/lang/String;", |env, raw| {
        (0..env.get_array_length(&raw).map_err(jni_error)?).map(|index| {
            // Reading a string makes local references of its own.
            env.with_local_frame(4, |env| {
                let element = JString::from(env.get_object_array_element(&raw, index)?);
                Ok(env.get_string(&element)?.into())
            }).map_err(jni_error)
        }).collect()
    };
}

/// The length of a Java array.
pub(super) fn java_len(len: usize) -> Result<i32> {
    // The JVM keeps the last few lengths for itself.
    i32::try_from(len).ok().filter(|&len| len <= i32::MAX - 8).ok_or_else(|| {
        invalid!("read", "{len} values do not fit in one Java array: read the array in slices")
    })
}

into_java! {
    (): (), "V", |_, nothing| Ok(nothing);
    bool: u8, "Z", |_, value| Ok(value.into());
    i32: i32, "I", |_, value| Ok(value);
    i64: i64, "J", |_, value| Ok(value);
    Handle: i64, "J", |_, handle| Ok(handle.0 as i64);
    Tensor: i64, "J", |_, tensor| Ok(Handle::new(tensor)?.0 as i64);
    String: JString<'local>, "Ljava/lang/String;", |env, text| env.new_string(text).map_err(jni_error);
    Vec<i64>: JLongArray<'local>, "[J", |env, values| {
        let array = env.new_long_array(java_len(values.len())?).map_err(jni_error)?;
        env.set_long_array_region(&array, 0, &values).map_err(jni_error)?;
        Ok(array)
    };
    Vec<Tensor>: JLongArray<'local>, "[J", |env, tensors| Handle::all(tensors.into_iter().map(Handle::new))?.into_java(env);
    Vec<Handle>: JLongArray<'local>, "[J", |env, handles| {
        let numbers: Vec<i64> = handles.iter().map(|handle| handle.0 as i64).collect();
        // Handles that Java never gets would never be closed.
        numbers.into_java(env).inspect_err(|_| handles.iter().for_each(|handle| drop(handle.close())))
    };
    Vec<String>: JObjectArray<'local>, "[Ljava/lang/String;", |env, texts| {
        let array = new_array(env, (&STRING, "java/lang/String"), texts.len())?;
        for (index, text) in (0..).zip(texts) {
            let text = text.into_java(env)?;
            env.set_object_array_element(&array, index, &text).map_err(jni_error)?;
            env.delete_local_ref(text).map_err(jni_error)?;
        }
        Ok(array)
    };
}

static STRING: OnceLock<GlobalRef> = OnceLock::new();
static OBJECT: OnceLock<GlobalRef> = OnceLock::new();

/// Of nulls. Finding a class takes microseconds, and keeping one of the JDK's own holds no class loader.
fn new_array<'local>(
    env: &mut JNIEnv<'local>,
    (kept, name): (&OnceLock<GlobalRef>, &str),
    len: usize,
) -> Result<JObjectArray<'local>> {
    let class = match kept.get() {
        Some(class) => class,
        None => {
            let found =
                env.find_class(name).and_then(|class| env.new_global_ref(class)).map_err(jni_error)?;
            kept.get_or_init(|| found)
        }
    };
    env.new_object_array(java_len(len)?, class, JObject::null()).map_err(jni_error)
}

/// An `Object[]`, for a native that has several results.
pub(super) fn parts<'local, const N: usize>(
    env: &mut JNIEnv<'local>,
    values: [JObject; N],
) -> Result<JObjectArray<'local>> {
    let all = new_array(env, (&OBJECT, "java/lang/Object"), N)?;
    (0..)
        .zip(values)
        .try_for_each(|(index, value)| env.set_object_array_element(&all, index, value))
        .map_err(jni_error)?;
    Ok(all)
}
