//! The natives, by family. They convert and call: no maths happens here.
//!
//! In Java an array is a handle, and 0 is a null array. Every handle returned must be closed. A number is a flag and
//! its bits, from `Numbers`, and a device is a code from `Devices`.

mod arrays;
mod devices;
mod elementwise;
mod events;
mod files;
mod fourier;
mod images;
mod indexing;
mod layers;
mod lifetime;
mod memory;
mod models;
mod onnx;
mod products;
mod quantized;
mod random;
mod reduction;
mod runtime;
mod shapes;
mod training;
mod transfer;
mod transforms;

pub(super) fn all() -> Vec<super::load::Native> {
    [
        arrays::natives,
        devices::natives,
        elementwise::natives,
        events::natives,
        files::natives,
        fourier::natives,
        images::natives,
        indexing::natives,
        layers::natives,
        lifetime::natives,
        memory::natives,
        models::natives,
        onnx::natives,
        products::natives,
        quantized::natives,
        random::natives,
        reduction::natives,
        runtime::natives,
        shapes::natives,
        training::natives,
        transfer::natives,
        transforms::natives,
    ]
    .iter()
    .flat_map(|family| family())
    .collect()
}
