//! Images, and the boxes of object detection.

use corten::ops::{self, Detection, Matching, Resampling};
use corten::{Result, Tensor, invalid};

/// The numbers are DJL's, and come from its users.
fn resampling(mode: i32) -> Result<Resampling> {
    match mode {
        0 => Ok(Resampling::Nearest),
        1 => Ok(Resampling::Linear),
        2 => Ok(Resampling::Area),
        3 => Ok(Resampling::Cubic),
        _ => Err(invalid!("resize", "mode {mode} is not 0 (nearest), 1 (bilinear), 2 (area) or 3 (bicubic)")),
    }
}

natives! {
    fn resize(images: Tensor, height: i64, width: i64, mode: i32) -> Tensor { ops::resize(&images, height, width, resampling(mode)?) }
    fn imageToTensor(images: Tensor) -> Tensor { ops::image_to_tensor(&images) }
    fn randomFlip(images: Tensor, axis: i64) -> Tensor { ops::random_flip(&images, axis) }

    fn interpolate(x: Tensor, sizes: Vec<i64>, mode: i32, align_corners: bool) -> Tensor {
        ops::interpolate(&x, &sizes, resampling(mode)?, align_corners)
    }

    fn randomColorJitter(images: Tensor, brightness: f64, contrast: f64, saturation: f64, hue: f64) -> Tensor {
        ops::random_color_jitter(&images, [brightness, contrast, saturation, hue])
    }

    fn multiBoxPrior(map: Tensor, sizes: Vec<f32>, ratios: Vec<f32>, steps: Vec<f32>, offsets: Vec<f32>, clip: bool) -> Tensor {
        ops::multibox_prior(&map, &sizes, &ratios, [&steps, &offsets], clip)
    }

    fn multiBoxTarget(
        anchors: Tensor, labels: Tensor, scores: Tensor,
        overlap: f32, ignored: f32, negative_ratio: f32, negative_overlap: f32, fewest_negatives: i32,
    ) -> Vec<Tensor> {
        let fewest_negatives = fewest_negatives.max(0) as usize;
        let how = Matching { overlap, ignored, negative_ratio, negative_overlap, fewest_negatives };
        ops::multibox_target(&anchors, &labels, &scores, how).map(Vec::from)
    }

    fn multiBoxDetection(
        scores: Tensor, offsets: Tensor, anchors: Tensor,
        clip: bool, least_score: f32, background: i64, overlap: f32, across_classes: bool, most: i64,
    ) -> Tensor {
        let how = Detection { clip, least_score, background, overlap, across_classes, most };
        ops::multibox_detection(&scores, &offsets, &anchors, how)
    }
}
