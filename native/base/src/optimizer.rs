//! The update rules of training.

/// One update of a weight and its state from a gradient.
#[derive(Clone, Copy, Debug)]
pub struct Optimizer {
    pub rule: UpdateRule,
    /// Multiplies the gradient first.
    pub rescale: f64,
    /// Then limits its size, unless negative.
    pub clip: f64,
    /// Then this much of the weight is added to it.
    pub decay: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum UpdateRule {
    Sgd {
        rate: f64,
    },
    Momentum {
        rate: f64,
        momentum: f64,
    },
    Nesterov {
        rate: f64,
        momentum: f64,
    },
    /// The rate is already corrected for bias. AdamW first takes the fraction `shrink` off the weight.
    Adam {
        rate: f64,
        betas: [f64; 2],
        epsilon: f64,
        shrink: f64,
    },
    Adagrad {
        rate: f64,
        epsilon: f64,
    },
    RmsProp {
        rate: f64,
        rho: f64,
        epsilon: f64,
    },
    CenteredRmsProp {
        rate: f64,
        rho: f64,
        momentum: f64,
        epsilon: f64,
    },
    Adadelta {
        rho: f64,
        epsilon: f64,
    },
}

impl UpdateRule {
    /// The number of arrays that the rule keeps beside each weight.
    pub fn states(self) -> usize {
        use UpdateRule::*;
        match self {
            Sgd { .. } => 0,
            Momentum { .. } | Nesterov { .. } | Adagrad { .. } | RmsProp { .. } => 1,
            Adam { .. } | Adadelta { .. } => 2,
            CenteredRmsProp { .. } => 3,
        }
    }
}
