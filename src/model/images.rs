//! Scales a result's images down to what every provider accepts. The artifact keeps its full size.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageFormat, ImageReader, ImageResult};

use crate::protocol::{Image, Turn};

/// Anthropic's limit for a request with more than 20 images, and the lowest of any provider.
const MAX_SIDE: u32 = 2000;
/// In base64 this stays under Anthropic's 5 MB.
const MAX_BYTES: usize = 3 << 20;

/// The turn, with each PNG or JPEG that is too large scaled down. The work is done on another thread.
pub async fn fit_images(mut turn: Turn) -> Turn {
    let Turn::Result { text, images, .. } = &mut turn else { return turn };
    for image in std::mem::take(images) {
        match tokio::task::spawn_blocking(move || fit(image)).await {
            Ok(Ok(image)) => images.push(image),
            _ => *text = format!("{text}\n[An image is left out: it is too large, and could not be scaled.]").into(),
        }
    }
    turn
}

fn fit(image: Image) -> ImageResult<Image> {
    let bytes = BASE64_STANDARD.decode(&*image.data).unwrap_or_default();
    let reader = || ImageReader::new(Cursor::new(&bytes)).with_guessed_format();
    // An image in a format that we cannot read is left for the provider to judge.
    let is_too_large = reader()?.into_dimensions().is_ok_and(|(width, height)| width.max(height) > MAX_SIDE);
    if !is_too_large {
        return Ok(image);
    }
    let scaled = reader()?.decode()?.thumbnail(MAX_SIDE, MAX_SIDE);
    let (mut format, mut encoded) = (ImageFormat::Png, Vec::new());
    if reader()?.format() == Some(ImageFormat::Png) {
        scaled.write_to(Cursor::new(&mut encoded), format)?;
    }
    if encoded.is_empty() || encoded.len() > MAX_BYTES {
        (format, encoded) = (ImageFormat::Jpeg, Vec::new());
        DynamicImage::from(scaled.into_rgb8()).write_to(Cursor::new(&mut encoded), format)?;
    }
    Ok(Image { media_type: format.to_mime_type().into(), data: BASE64_STANDARD.encode(encoded).into() })
}
