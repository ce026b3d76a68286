//! Random sparse matrices that are never stored.

/// Everything but the weights' parameters that fixes a random `(outputs, inputs)` matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wiring {
    pub outputs: usize,
    pub inputs: usize,
    pub probability: f64,
    pub seed: u64,
    pub law: WeightLaw,
    pub streams: Side,
}

/// The noise of a synapse, whose weight is `offset + scale × noise`. Every law connects the same pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightLaw {
    /// Zero.
    Constant,
    /// From 0 up to 1.
    Uniform,
    /// With mean 0 and variance 1.
    Normal,
}

impl WeightLaw {
    pub const ALL: &[WeightLaw] = &[WeightLaw::Constant, WeightLaw::Uniform, WeightLaw::Normal];
}

/// The neurons that each draw their own line of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// A product visits only the synapses of inputs that are not zero.
    Inputs,
    /// A product visits every synapse.
    Outputs,
}

impl Side {
    pub const ALL: &[Side] = &[Side::Inputs, Side::Outputs];
}

impl Wiring {
    /// The same synapses, each in the other direction.
    pub fn transposed(self) -> Wiring {
        let streams = if self.streams == Side::Inputs { Side::Outputs } else { Side::Inputs };
        Wiring { outputs: self.inputs, inputs: self.outputs, streams, ..self }
    }

    /// The places of a line that share a stream. Saved seeds depend on this.
    pub fn segment_width(self) -> usize {
        /// Starting a stream costs about as much as 30 synapses, so a segment should hold several times that.
        const SYNAPSES_PER_SEGMENT: f64 = 128.0;
        let holds_enough = |&width: &usize| width as f64 * self.probability >= SYNAPSES_PER_SEGMENT;
        (10..18).map(|power| 1 << power).find(holds_enough).unwrap_or(1 << 18)
    }

    /// Turns an exponential draw into a gap. Saved seeds depend on this.
    pub fn stretch(self) -> f32 {
        (1.0 / libm::log1p(-self.probability).abs()) as f32
    }

    /// The number of lines that have streams, and the length of each.
    pub fn lines(self) -> (usize, usize) {
        match self.streams {
            Side::Inputs => (self.inputs, self.outputs),
            Side::Outputs => (self.outputs, self.inputs),
        }
    }
}
