//! Class folders, and the binary files of the research sets.

use std::fs;
use std::io::Write;
use std::path::Path;

use halflit_data::{
    Dataset, ImageShape, Images, Items, Part, ReadOptions, Result, Schema, Source, Split, SplitOptions,
};
use image::{DynamicImage, ImageEncoder, RgbImage, RgbaImage};

fn save(root: &Path, name: &str, picture: impl Into<DynamicImage>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    picture.into().save_with_format(path, image::ImageFormat::Png).unwrap();
}

fn flat(side: u32, colour: [u8; 3]) -> RgbImage {
    RgbImage::from_pixel(side, side, colour.into())
}

fn read(path: &Path, part: Part) -> Result<Dataset> {
    Source::open(path)?.read(part, &ReadOptions::default())
}

fn images(dataset: &Dataset) -> &Images {
    let Items::Images(images) = &dataset.items else { panic!("not images") };
    images
}

fn pixels(dataset: &Dataset) -> Vec<u8> {
    (0..dataset.ids.len()).flat_map(|index| images(dataset).get(index).into_owned()).collect()
}

fn labels(dataset: &Dataset) -> Vec<&str> {
    dataset.labels.iter().map(|label| label.as_deref().unwrap_or("_")).collect()
}

#[test]
fn a_folder_gives_classes_a_pool_and_one_shape() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    save(root, "bus/deep/a.PNG", flat(6, [1, 2, 3]));
    save(root, "loose.jpg", flat(20, [4, 5, 6]));
    save(root, "train/b.png", RgbaImage::from_pixel(6, 6, [0; 4].into()));
    save(root, "unlabeled/c.png", image::ImageBuffer::from_pixel(6, 3, image::Luma([0x8080_u16])));
    save(root, ".thumbnails/d.png", flat(6, [0; 3]));
    fs::write(root.join("bus/broken.png"), "not a picture").unwrap();
    fs::write(root.join("bus/notes.txt"), "").unwrap();
    fs::create_dir(root.join("runs")).unwrap();
    fs::write(root.join("runs/labels.csv"), "").unwrap();

    let dataset = read(root, Part::Train).unwrap();
    assert_eq!(dataset.ids, ["bus/deep/a.PNG", "loose.jpg", "train/b.png", "unlabeled/c.png"]);
    assert!(dataset.empty_classes.is_empty());
    assert_eq!(labels(&dataset), ["bus", "_", "train", "_"]);
    assert_eq!(pixels(&dataset), [[1, 2, 3], [4, 5, 6], [255; 3], [128; 3]].map(|colour| colour.repeat(36)).concat());
}

#[test]
fn parts_are_found_and_later_data_takes_the_trainings_shape() {
    let root = tempfile::tempdir().unwrap();
    save(root.path(), "train/a/1.png", flat(5, [9; 3]));
    save(root.path(), "test/a/2.png", flat(7, [50; 3]));
    let source = Source::open(root.path()).unwrap();
    assert!(source.has(Part::Test) && !source.has(Part::Val));
    let schema = read(root.path(), Part::Train).unwrap().schema();
    assert_eq!(schema, Schema::Images(ImageShape::new(5, 1)));

    let like = ReadOptions { like: Some(schema), ..ReadOptions::default() };
    let test = source.read(Part::Test, &like).unwrap();
    assert_eq!((labels(&test), pixels(&test)), (vec!["a"], vec![50; 25]));
    assert_eq!(source.read_to_predict(&like).unwrap().ids, ["test/a/2.png", "train/a/1.png"]);
}

#[test]
fn a_pool_may_lie_beside_the_parts_but_classes_may_not() {
    let root = tempfile::tempdir().unwrap();
    ["train/a/1.png", "test/a/2.png", "unlabeled/day/3.png"]
        .into_iter()
        .for_each(|name| save(root.path(), name, flat(4, [0; 3])));
    assert_eq!(labels(&read(root.path(), Part::Train).unwrap()), ["a", "_"]);
    assert_eq!(labels(&read(root.path(), Part::Test).unwrap()), ["a"]);

    fs::rename(root.path().join("train"), root.path().join("a")).unwrap();
    assert!(read(root.path(), Part::Train).unwrap_err().to_string().contains("into train/"));
}

#[test]
fn a_photo_is_turned_as_its_exif_says() {
    let root = tempfile::tempdir().unwrap();
    let mut encoder = image::codecs::png::PngEncoder::new(fs::File::create(root.path().join("a.png")).unwrap());
    // One tag, orientation 6: show it turned a quarter clockwise.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec()).unwrap();
    encoder.write_image(&Vec::from_iter(0..16), 4, 4, image::ExtendedColorType::L8).unwrap();
    assert_eq!(pixels(&read(root.path(), Part::Train).unwrap())[..4], [12, 8, 4, 0]);
}

#[test]
fn floats_may_hold_shares_or_bytes() {
    let root = tempfile::tempdir().unwrap();
    for (name, colour) in [("a.tif", [0.2, 0.4, 1.0]), ("b.tif", [51.0, 102.0, 255.0])] {
        image::Rgb32FImage::from_pixel(4, 4, colour.into()).save(root.path().join(name)).unwrap();
    }
    assert_eq!(pixels(&read(root.path(), Part::Train).unwrap()), [51, 102, 255].repeat(32));
}

#[test]
fn deep_pictures_share_the_depth_that_the_brightest_needs() {
    let root = tempfile::tempdir().unwrap();
    for (name, value) in
        [("train/a/1.png", 4095), ("train/b/2.png", 241), ("test/a/3.png", 803), ("test/a/4.png", 65_535)]
    {
        save(root.path(), name, image::ImageBuffer::from_pixel(4, 4, image::Luma([value as u16])));
    }
    let train = read(root.path(), Part::Train).unwrap();
    let like = ReadOptions { like: Some(train.schema()), ..ReadOptions::default() };
    let test = Source::open(root.path()).unwrap().read(Part::Test, &like).unwrap();
    assert_eq!([pixels(&train), pixels(&test)].concat(), [255, 15, 50, 255].map(|value| [value; 16]).concat());
}

#[test]
fn a_list_of_paths_reads_as_a_folder_does_in_memory_or_not() {
    let root = tempfile::tempdir().unwrap();
    save(root.path(), "shots/a.png", flat(4, [1, 2, 3]));
    save(root.path(), "shots/b.PNG", flat(4, [4, 5, 6]));
    fs::write(root.path().join("shots/broken.png"), "not a picture").unwrap();
    let list = root.path().join("list.csv");
    fs::write(&list, "kind,file\ncat,shots/a.png\ncat,shots/gone.png\n,shots\\b.PNG\n,shots/broken.png\n").unwrap();
    let both = [[1, 2, 3], [4, 5, 6]].map(|colour| colour.repeat(16)).concat();

    let held = read(&list, Part::Train).unwrap();
    assert_eq!((labels(&held), &*held.ids[0], pixels(&held)), (vec!["cat", "_"], "shots/a.png", both.clone()));

    let streamed = Source::open(&list)
        .unwrap()
        .read(Part::Train, &ReadOptions { image_memory: Some(0), ..ReadOptions::default() })
        .unwrap();
    assert_eq!(pixels(&streamed)[..both.len()], both);
    assert!(streamed.ids.len() == 3 && images(&streamed).has_failed(2));
    // From now on they come from the cache.
    fs::remove_dir_all(root.path().join("shots")).unwrap();
    assert_eq!(pixels(&streamed)[..both.len()], both);
}

#[test]
fn a_picture_that_claims_too_many_pixels_is_skipped() {
    let root = tempfile::tempdir().unwrap();
    save(root.path(), "a.png", flat(4, [0; 3]));
    fs::write(root.path().join("b.pgm"), "P5 60000 60000 255 ").unwrap();
    assert_eq!(read(root.path(), Part::Train).unwrap().ids, ["a.png"]);
}

#[test]
fn an_empty_class_folder_is_a_class_with_no_label() {
    let root = tempfile::tempdir().unwrap();
    ["a/1.png", "b/1.png"].into_iter().for_each(|name| save(root.path(), name, flat(4, [0; 3])));
    fs::create_dir(root.path().join("c")).unwrap();
    let message =
        Split::new(&read(root.path(), Part::Train).unwrap(), &SplitOptions::default()).unwrap_err().to_string();
    assert!(message.contains("no image in the folder \"c\""), "{message}");
}

#[test]
fn idx_files_are_read_packed_or_not_and_refused_when_cut() {
    let root = tempfile::tempdir().unwrap();
    let pixels = [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 2][..], &[1, 2, 3, 4, 5, 6, 7, 8]].concat();
    fs::write(root.path().join("t10k-images-idx3-ubyte"), &pixels).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&[0, 0, 8, 1, 0, 0, 0, 2, 9, 0]).unwrap();
    fs::write(root.path().join("t10k-labels-idx1-ubyte.gz"), packed.finish().unwrap()).unwrap();

    let dataset = read(root.path(), Part::Test).unwrap();
    assert_eq!((labels(&dataset), &*images(&dataset).get(1)), (vec!["9", "0"], &[5, 6, 7, 8][..]));
    assert!(read(root.path(), Part::Train).unwrap_err().to_string().contains("no train part"));
    fs::write(root.path().join("t10k-images-idx3-ubyte"), &pixels[..20]).unwrap();
    assert!(read(root.path(), Part::Test).unwrap_err().to_string().contains("header promises"));
}

#[test]
fn cifar_planes_are_interleaved_and_the_fine_class_is_used() {
    let planes = [[10; 1024], [20; 1024], [30; 1024]].concat();
    for (folder, file, names, label) in [
        ("cifar-10-batches-bin", "data_batch_1.bin", "batches.meta.txt", &[1][..]),
        ("cifar-100-binary", "train.bin", "fine_label_names.txt", &[0, 1]),
    ] {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(folder);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join(names), "apple\nbee\n\n").unwrap();
        fs::write(folder.join(file), [label, &planes].concat()).unwrap();
        let dataset = read(root.path(), Part::Train).unwrap();
        assert_eq!((labels(&dataset), pixels(&dataset)), (vec!["bee"], [10, 20, 30].repeat(1024)));

        fs::write(folder.join(file), &planes).unwrap();
        assert!(read(&folder, Part::Train).unwrap_err().to_string().contains("cut short"));
    }
}

/// Pictures whose every byte tells its place, as `scripts/expect_svhn.py` makes them.
fn by_place(row: usize, column: usize, channel: usize, picture: usize) -> u8 {
    (row + 2 * column + 50 * channel + 7 * picture) as u8
}

fn check_places(dataset: &Dataset, side: usize) {
    for picture in 0..dataset.ids.len() {
        let expected = (0..side * side * 3).map(|at| by_place(at / 3 / side, at / 3 % side, at % 3, picture));
        assert!(images(dataset).get(picture).iter().copied().eq(expected), "picture {picture}");
    }
}

#[test]
fn svhn_is_read_as_scipy_writes_it_and_ten_is_zero() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/packed");
    let dataset = read(&folder, Part::Train).unwrap();
    assert_eq!(labels(&dataset), ["1", "0", "9"]);
    check_places(&dataset, 32);

    let (whole, root) = (fs::read(folder.join("train_32x32.mat")).unwrap(), tempfile::tempdir().unwrap());
    for length in (0..whole.len()).step_by(17) {
        fs::write(root.path().join("train_32x32.mat"), &whole[..length]).unwrap();
        assert!(read(root.path(), Part::Train).unwrap_err().to_string().contains("Fetch it again"), "{length}");
    }
}

#[test]
fn stl10_goes_by_columns_and_its_pool_follows_the_labels() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(root.path().join("stl10_binary").join(name), bytes).unwrap();
    let bytes = Vec::from_iter((0..3 * 27_648).map(|at| by_place(at % 96, at / 96 % 96, at / 9216 % 3, at / 27_648)));
    fs::create_dir(root.path().join("stl10_binary")).unwrap();
    write("train_X.bin", &bytes[..2 * 27_648]);
    write("train_y.bin", &[1, 10]);
    write("unlabeled_X.bin", &bytes[2 * 27_648..]);
    let dataset = read(root.path(), Part::Train).unwrap();
    assert_eq!(dataset.labels, [Some("airplane".into()), Some("truck".into()), None]);
    check_places(&dataset, 96);

    write("unlabeled_X.bin", &bytes[1..]);
    assert!(read(root.path(), Part::Train).unwrap_err().to_string().contains("cut short"));
    write("train_y.bin", &[0, 9]);
    assert!(read(root.path(), Part::Train).unwrap_err().to_string().contains("from 1 to 10"));
}
