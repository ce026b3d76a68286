//! Operations, by family. Each checks its arguments, promotes and broadcasts, and then applies primitives.
//!
//! Axes and indices are signed, and count from the end when negative.

mod activations;
mod attention;
mod batch_norm;
mod boxes;
mod coded;
mod comparison;
mod conversion;
mod convolution;
mod creation;
mod decoder;
mod diagonals;
mod distinct;
mod einsum;
mod elementwise;
mod epilogue;
mod fourier;
mod gather;
mod hadamard;
mod heads;
mod image;
mod indexing;
mod layers;
mod linalg;
mod order;
mod pieces;
mod pooling;
mod products;
mod quantized;
mod recurrent;
mod reduction;
mod repetition;
mod requirements;
mod resampling;
mod rope;
mod scans;
mod selection;
mod statistics;
mod strided;
mod views;
mod volumes;

pub(crate) use activations::per_channel;
pub use activations::{dropout, elu, leaky_relu, mish, prelu, selu, soft_sign, swish};
pub use attention::{Attention, attention};
pub use batch_norm::{BatchNorm, batch_norm, column_moments};
pub(crate) use batch_norm::{OwnMoments, batch_norm_composite};
pub use boxes::{Detection, Matching, multibox_detection, multibox_prior, multibox_target};
pub use coded::{Coded, coded_from, encode};
pub(crate) use comparison::same;
pub use comparison::{array_equal, is_close, nan_to_num};
pub use conversion::{
    as_complex, as_real, bitcast, cast, check_device, contiguous, copy, stop_gradient, to_device,
};
pub(crate) use conversion::{common_dtype, common_float, computed_wide, real};
pub use convolution::{
    Convolution, channels_last_for, convolve, convolve_on_grid, deconvolve, is_channels_last,
};
pub(crate) use convolution::{convolution_composite, per_axis};
pub use creation::{arange, full, iota, linspace, meshgrid, zeros};
pub(crate) use creation::{repeated, repeated_like, with_headroom};
pub use decoder::{Branch, Projection};
pub use diagonals::{diag, diagonal, eye, trace, tri, triangle};
pub use distinct::{Distinct, unique};
pub use einsum::einsum;
pub(crate) use elementwise::fitted;
pub use elementwise::{
    Operand, add, binary, binary_in_place, binary_reversed, clip, div, maximum, minimum, mul, round, select,
    sub, unary, unary_in_place,
};
pub use epilogue::Epilogue;
pub(crate) use epilogue::epilogue_composite;
pub use fourier::{Stft, fft, fft_over, irfft, rfft, stft};
pub(crate) use fourier::{real_fft_adjoint, real_fft_composite};
pub(crate) use gather::{
    as_indices, axis_positions, gathered, indices_along, merged_around, named, scatter_into,
};
pub use gather::{nonzero, take, take_along_axis};
pub use hadamard::hadamard_transform;
pub use heads::{Heads, gated};
pub use image::{image_to_tensor, random_color_jitter, random_flip};
pub(crate) use indexing::elementwise;
pub use indexing::{Index, assign, get, set};
pub use layers::{int8_linear, layer_norm, linear, rms_norm, softmax};
pub(crate) use layers::{linear_composite, suits_tensor_cores};
pub(crate) use linalg::matrix_sizes;
pub use linalg::{cholesky, det, eigh, inverse, norm, qr, solve, svd};
pub use order::{arg_extreme, arg_partition, arg_sort, partition, sort, topk};
pub use pieces::{concat, split, split_at, split_sizes, stack};
pub(crate) use pooling::pool_composite;
pub use pooling::{Pool, PoolWindows, Sliding, global_pool, pool, pool_along, unfold};
pub use products::{add_mm, block_masked_mm, dot, gather_mm, inner, matmul, matmul_topk, outer, tensor_dot};
pub(crate) use products::{batch_of, matmul_topk_composite, matrix_indices};
pub use quantized::{
    Quantized, dequantize, gather_qmm, quantize, quantize_rows, quantized_matmul, to_levels,
};
pub(crate) use quantized::{quantized_composite, rounded_to_levels};
pub(crate) use recurrent::recurrence_composite;
pub use recurrent::{Cell, Recurrent, recurrent};
pub(crate) use reduction::reduce_as;
pub use reduction::{Over, all, any, mean, normalize, reduce, sum, vector_norm};
pub(crate) use repetition::owners;
pub use repetition::{Padding, Repetition, pad, repeat_each, roll};
pub(crate) use requirements::{check, required};
pub(crate) use resampling::resample_composite;
pub use resampling::{Resampling, interpolate, resample, resize};
pub(crate) use rope::rope_composite;
pub use rope::{Rope, rope};
pub use scans::{Scan, diff, scan};
pub use selection::{
    boolean_mask, divide_at, gather_along, gather_nd, gather_slices, one_hot, put, scatter_along,
    scatter_slices, select_rows, sequence_mask,
};
pub(crate) use statistics::Centred;
pub use statistics::{log_sum_exp, number_of_elements, percentile, variance};
pub use strided::{Slices, as_strided, embed_slice, slice, slice_update};
pub(crate) use strided::{Window, spanned, step_along, windows, with_spans};
pub(crate) use views::{
    along_last, axes_across, into_shape, inverse_order, narrowed, permuted, reshaped, view_of, whole_spans,
};
pub use views::{
    at_least, broadcast_arrays, broadcast_to, expand_dims, flatten, flip, move_axis, reshape, rotate90,
    sizes, squeeze, swap_axes, transpose,
};
