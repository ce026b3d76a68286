//! The natives, by family. They convert and call: no maths happens here.

mod arrays;
mod elementwise;
mod files;
mod fourier;
mod images;
mod indexing;
mod layers;
mod products;
mod random;
mod reduction;
mod runtime;
mod shapes;
mod training;
mod transfer;
mod transforms;

/// Every native's name and descriptor, which a Java test compares with its declarations.
fn all_signatures() -> Vec<String> {
    [
        arrays::signatures,
        elementwise::signatures,
        files::signatures,
        fourier::signatures,
        images::signatures,
        indexing::signatures,
        layers::signatures,
        products::signatures,
        random::signatures,
        reduction::signatures,
        runtime::signatures,
        shapes::signatures,
        training::signatures,
        transfer::signatures,
        transforms::signatures,
    ]
    .iter()
    .flat_map(|family| family())
    .collect()
}
