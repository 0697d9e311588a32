//! Brings a picture of any size, depth and colour to one shape.

use std::io::{BufRead, Seek};

use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::{ColorType, DynamicImage, ImageDecoder, ImageReader, ImageResult};
use serde::{Deserialize, Serialize};

/// The form of a square picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// Width and height, in pixels.
    pub side: usize,
    /// 1 for grey, 3 for RGB.
    pub channels: usize,
    /// Whether resizing is bicubic rather than bilinear.
    #[serde(default)]
    pub bicubic: bool,
    /// How many of their 16 bits deep pictures use: X-rays often have 12. If unknown, each picture's own.
    pub bits: Option<u32>,
}

/// A taller picture shrinks both ways at once, so that a narrow one cannot grow huge on the way.
const TALLEST: u32 = 16_384;

impl ImageShape {
    /// With bilinear resizing.
    pub const fn new(side: usize, channels: usize) -> Self {
        Self { side, channels, bicubic: false, bits: None }
    }

    /// Bytes in one picture.
    pub fn bytes(self) -> usize {
        self.side * self.side * self.channels
    }

    /// Stretches and converts a picture to this shape. Transparent parts show white.
    pub(super) fn fit(self, mut picture: DynamicImage) -> Vec<u8> {
        if let Some(own) = bits_used(&picture) {
            picture = with_8_bits(picture, own.max(self.bits.unwrap_or(0)));
        }
        if picture.color().has_alpha() {
            let mut page = image::RgbaImage::from_pixel(picture.width(), picture.height(), [255; 4].into());
            image::imageops::overlay(&mut page, &picture.into_rgba8(), 0, 0);
            picture = page.into();
        }
        picture = if picture.color().has_color() { picture.into_rgb8().into() } else { picture.into_luma8().into() };
        let side = self.side as u32;
        let filter = if self.bicubic { FilterType::CatmullRom } else { FilterType::Bilinear };
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        // Across and then down, as Pillow rounds and clips. An encoder can tell the difference.
        for height in [picture.height().min(TALLEST), side] {
            if (picture.width(), picture.height()) != (side, height) {
                let mut resized = DynamicImage::new(side, height, picture.color());
                Resizer::new().resize(&picture, &mut resized, &options).expect("pictures of one colour type");
                picture = resized;
            }
        }
        if self.channels == 1 { picture.into_luma8().into_raw() } else { picture.into_rgb8().into_raw() }
    }
}

pub(super) fn is_deep(colour: ColorType) -> bool {
    colour.bytes_per_pixel() == 2 * colour.channel_count()
}

/// For a 16-bit picture, the least of 8, 10, ..., 16 bits that holds its brightest value.
pub(super) fn bits_used(picture: &DynamicImage) -> Option<u32> {
    is_deep(picture.color()).then(|| {
        let brightest = picture
            .as_luma16()
            .map_or_else(|| picture.to_rgb16().iter().copied().max(), |grey| grey.iter().copied().max());
        (u16::BITS - brightest.unwrap_or(0).leading_zeros()).max(8).next_multiple_of(2)
    })
}

fn with_8_bits(picture: DynamicImage, bits: u32) -> DynamicImage {
    let byte = |value: u16, bits: u32| (f32::from(value) * 255.0 / ((1 << bits) - 1) as f32 + 0.5) as u8;
    let (width, height) = (picture.width(), picture.height());
    if let Some(grey) = picture.as_luma16() {
        return image::GrayImage::from_fn(width, height, |x, y| [byte(grey[(x, y)][0], bits)].into()).into();
    }
    let deep = picture.into_rgba16();
    let pixel = |x, y| {
        let [red, green, blue, alpha] = deep[(x, y)].0;
        [byte(red, bits), byte(green, bits), byte(blue, bits), byte(alpha, 16)].into()
    };
    image::RgbaImage::from_fn(width, height, pixel).into()
}

/// Reads a picture's header. Its content says what format it is.
pub(super) fn open<'a>(file: impl BufRead + Seek + 'a) -> ImageResult<impl ImageDecoder + 'a> {
    ImageReader::new(file).with_guessed_format()?.into_decoder()
}

/// Reads a picture, the right way up.
pub(super) fn decode(mut decoder: impl ImageDecoder) -> ImageResult<DynamicImage> {
    // A header can claim any size; `from_decoder` would allocate it unchecked.
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(as_counts(&picture).unwrap_or(picture))
}

/// Floats run from 0 to 1 by convention, but a picture that was cast to them keeps its bytes or 16-bit counts.
fn as_counts(picture: &DynamicImage) -> Option<DynamicImage> {
    const OVERSHOOT: f32 = 4.0;
    let floats = matches!(picture.color(), ColorType::Rgb32F | ColorType::Rgba32F).then(|| picture.to_rgb32f())?;
    let counts =
        floats.iter().any(|&value| value > OVERSHOOT).then(|| floats.iter().map(|value| value.round() as u16))?;
    image::ImageBuffer::from_vec(picture.width(), picture.height(), counts.collect()).map(DynamicImage::ImageRgb16)
}
