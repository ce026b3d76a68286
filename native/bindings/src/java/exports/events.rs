use corten::events::{self, Connectivity, Side, Surrogate, WeightLaw, Wiring};
use corten::ops::Operand;
use corten::{Tensor, invalid};

fn parameter(array: &Option<Tensor>, number: f64) -> Operand<'_> {
    array.as_ref().map_or(number.into(), Operand::Tensor)
}

natives! {
    /// Without an input, gives the dense matrix. A null array stands for the number beside it.
    fn connectivity(
        input: Option<Tensor>, events: bool, outputs: i64, inputs: i64, probability: f64, seed: i64, streams: Side,
        law: WeightLaw, first_array: Option<Tensor>, first_number: f64, second_array: Option<Tensor>, second_number: f64
    ) -> Tensor {
        let size = |count: i64| usize::try_from(count).map_err(|_| invalid!("connectivity", "a size cannot be {count}"));
        let matrix = Connectivity {
            wiring: Wiring { outputs: size(outputs)?, inputs: size(inputs)?, probability, seed: seed as u64, law, streams },
            parameters: [parameter(&first_array, first_number), parameter(&second_array, second_number)],
        };
        match input {
            Some(input) if events => matrix.multiply_events(&input),
            Some(input) => matrix.multiply(&input),
            None => matrix.to_dense(),
        }
    }

    fn fire(x: Tensor, surrogate: Surrogate, sharpness: f64) -> Tensor { events::fire(&x, surrogate, sharpness) }
}
