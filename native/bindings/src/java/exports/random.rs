//! Random arrays.

use crate::java::convert::count;
use corten::ops::sizes;
use corten::{DType, Tensor, random};

natives! {
    fn setRandomSeed(seed: i64) -> () {
        random::set_seed(seed as u64);
        Ok(())
    }

    /// The seed, and the number of draws since.
    fn randomState() -> Vec<i64> { Ok(random::state().map(|word| word as i64).into()) }
    fn setRandomState(seed: i64, draws: i64) -> () { random::set_state([seed as u64, draws as u64]); Ok(()) }
    fn randomPermutation(len: i64) -> Tensor { random::permutation(count("randomPermutation", len)?) }

    fn randomInteger(low: i64, high: i64, shape: Vec<i64>, dtype: DType) -> Tensor {
        random::integers(low, high, &sizes("randomInteger", &shape)?, dtype)
    }

    fn randomUniform(low: f64, high: f64, shape: Vec<i64>, dtype: DType) -> Tensor {
        random::uniform(low, high, &sizes("randomUniform", &shape)?, dtype)
    }

    fn randomNormal(mean: f64, scale: f64, shape: Vec<i64>, dtype: DType) -> Tensor {
        random::normal(mean, scale, &sizes("randomNormal", &shape)?, dtype)
    }

    fn truncatedNormal(mean: f64, scale: f64, shape: Vec<i64>, dtype: DType) -> Tensor {
        random::truncated_normal(mean, scale, &sizes("truncatedNormal", &shape)?, dtype)
    }

    fn randomMultinomial(trials: i64, chances: Tensor, shape: Vec<i64>) -> Tensor {
        random::multinomial(trials, &chances, &sizes("randomMultinomial", &shape)?)
    }

    fn sampleNormal(mean: Tensor, scale: Tensor, shape: Vec<i64>) -> Tensor {
        random::sample_normal(&mean, &scale, &sizes("sampleNormal", &shape)?)
    }

    fn samplePoisson(mean: Tensor, shape: Vec<i64>) -> Tensor { random::sample_poisson(&mean, &sizes("samplePoisson", &shape)?) }

    fn sampleGamma(alpha: Tensor, scale: Tensor, shape: Vec<i64>) -> Tensor {
        random::sample_gamma(&alpha, &scale, &sizes("sampleGamma", &shape)?)
    }
}
