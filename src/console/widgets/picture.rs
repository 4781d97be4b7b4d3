//! A PNG or JPEG, drawn by the terminal if it can, and otherwise in half blocks, two pixels to a cell.

use std::{io::Cursor as Bytes, sync::Arc};

use image::{ImageReader, Limits, Rgb, RgbImage, imageops};
use ratatui::style::{Color, Style};

use crate::console::{
    prelude::*,
    terminal::{
        external::run_blocking,
        graphics::{Graphics, PlacedImage},
    },
};

pub const MAX_PICTURE_BYTES: u64 = 16 << 20;
const MAX_DECODED_BYTES: u64 = 256 << 20;
/// The sizes to keep, in pixels each way: one for half blocks, and one for a terminal that draws images.
const KEPT_PIXELS: [u32; 2] = [640, 2560];

/// A picture encoded for the terminal, and the area that it was made for.
pub type EncodedPicture = ((Rect, Graphics), Loading<Arc<str>>);

pub struct Picture {
    pub size: (u32, u32),
    coarse: RgbImage,
    fine: Arc<RgbImage>,
}

/// Keeps the aspect ratio, and never enlarges.
fn shrink_to_fit(pixels: &RgbImage, (across, down): (u32, u32)) -> RgbImage {
    let (width, height) = (f64::from(pixels.width()), f64::from(pixels.height()));
    let scale = (f64::from(across) / width).min(f64::from(down) / height).min(1.0);
    imageops::thumbnail(pixels, ((width * scale) as u32).max(1), ((height * scale) as u32).max(1))
}

impl Picture {
    /// This can be slow, so do not call it on the thread that draws.
    pub fn decode(bytes: &[u8]) -> image::ImageResult<Self> {
        let (mut reader, mut limits) = (ImageReader::new(Bytes::new(bytes)).with_guessed_format()?, Limits::default());
        limits.max_alloc = Some(MAX_DECODED_BYTES);
        reader.limits(limits);
        let whole = reader.decode()?;
        let (size, [few, many]) = ((whole.width(), whole.height()), KEPT_PIXELS);
        let kept = whole.thumbnail(size.0.min(many), size.1.min(many)).into_rgba8();
        // Transparent pixels get a white background, as in most viewers.
        let fine = RgbImage::from_fn(kept.width(), kept.height(), |x, y| {
            let [red, green, blue, alpha] = kept[(x, y)].0;
            Rgb([red, green, blue].map(|part| 255 - (u32::from(255 - part) * u32::from(alpha) / 255) as u8))
        });
        Ok(Self { size, coarse: shrink_to_fit(&fine, (few, few)), fine: fine.into() })
    }

    /// `encoded` keeps the terminal's form of the picture from one frame to the next.
    pub fn draw(&self, frame: &mut Frame, area: Rect, encoded: &mut Option<EncodedPicture>, cx: &Context) {
        let (columns, rows) = (u32::from(area.width), u32::from(area.height));
        let (Some(graphics), false) = (Graphics::detect(), area.is_empty()) else {
            return draw_blocks(frame, area, &shrink_to_fit(&self.coarse, (columns, 2 * rows)));
        };
        encoded.take_if(|(made_for, _)| *made_for != (area, graphics));
        let (_, code) = encoded.get_or_insert_with(|| {
            // Sixels come six rows at a time, and must not spill over the border.
            let (fine, room) = (self.fine.clone(), (columns * graphics.cell.0, rows * graphics.cell.1 / 6 * 6));
            let encode =
                move || graphics.encode(&shrink_to_fit(&fine, room)).map_err(|it| EngineError::Refused(it.to_string()));
            ((area, graphics), cx.load(async |_| run_blocking(encode).await?.map(Arc::from)))
        });
        match code.get() {
            Some(Ok(code)) => {
                let image = PlacedImage { code: code.clone(), at: area.as_position(), screen: frame.area() };
                cx.effects.picture.set(Some(image));
            }
            Some(Err(error)) => empty_state(frame, area, &format!("It cannot be drawn: {error}")),
            None => {}
        }
    }
}

fn draw_blocks(frame: &mut Frame, area: Rect, pixels: &RgbImage) {
    let colour = |x, y| pixels.get_pixel_checked(x, y).map_or(Color::Reset, |Rgb([r, g, b])| Color::Rgb(*r, *g, *b));
    let cell = |x, y| Span::styled("▀", Style::new().fg(colour(x, y)).bg(colour(x, y + 1)));
    put(frame, area, (0..pixels.height()).step_by(2).map(|y| (0..pixels.width()).map(|x| cell(x, y)).collect()));
}
