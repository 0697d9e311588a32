//! The sets that have a name: generated, embedded or downloaded.

use std::io::Read;

use crate::download::{Cache, Published};
use crate::packed::{Packed, cifar};
use crate::{Dataset, Part, ReadOptions, Result, moons, table};

/// A data set that needs no path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// Two half circles, generated.
    Moons,
    /// scikit-learn's 200 points on two half circles, with six labels. The test part is the same points, all labeled.
    ClassicMoons,
    /// The 8×8 handwritten digits of Alpaydin and Kaynak (UCI, CC BY 4.0), embedded as a table.
    Digits,
    /// CIFAR-10, by Krizhevsky, Nair and Hinton.
    Cifar10,
    /// CIFAR-100, with its fine classes.
    Cifar100,
    /// MNIST, by LeCun, Cortes and Burges.
    Mnist,
    /// Fashion-MNIST, by Xiao, Rasul and Vollgraf.
    FashionMnist,
    /// SVHN's cropped house numbers, by Netzer et al., without the extra ones.
    Svhn,
    /// STL-10, by Coates, Lee and Ng, with its unlabeled pictures.
    Stl10,
}

impl Builtin {
    /// Every built-in set.
    pub const ALL: [Self; 9] = [
        Self::Moons,
        Self::ClassicMoons,
        Self::Digits,
        Self::Cifar10,
        Self::Cifar100,
        Self::Mnist,
        Self::FashionMnist,
        Self::Svhn,
        Self::Stl10,
    ];

    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Moons => "moons",
            Self::ClassicMoons => "classic-moons",
            Self::Digits => "digits",
            Self::Cifar10 => "cifar10",
            Self::Cifar100 => "cifar100",
            Self::Mnist => "mnist",
            Self::FashionMnist => "fashion-mnist",
            Self::Svhn => "svhn",
            Self::Stl10 => "stl10",
        }
    }

    /// The set of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|builtin| builtin.name() == name)
    }

    /// Whether a mirror image keeps its class.
    pub fn may_mirror(self) -> bool {
        matches!(self, Self::Cifar10 | Self::Cifar100 | Self::FashionMnist | Self::Stl10)
    }

    /// The labels that the two toy sets keep for each class, unless told otherwise.
    pub fn usual_labels_per_class(self) -> Option<usize> {
        match self {
            Self::Moons => Some(3),
            Self::Digits => Some(5),
            _ => None,
        }
    }

    pub(crate) fn read(self, part: Part, options: &ReadOptions) -> Result<Dataset> {
        let cache = || Cache::of_user(self.name());
        let archived = |set: Packed, home, archive| set.read(&cache().unpacked(home, archive, set.subfolder())?, part);
        match self {
            Self::Moons => Ok(moons::generate(part)),
            Self::ClassicMoons => self.unpack(CLASSIC_MOONS, part, options),
            Self::Digits => self.unpack(DIGITS, part, options),
            Self::Cifar10 => archived(Packed::Cifar(&cifar::TEN), TORONTO, &CIFAR10),
            Self::Cifar100 => archived(Packed::Cifar(&cifar::HUNDRED), TORONTO, &CIFAR100),
            Self::Stl10 => archived(Packed::Stl10, STL10_HOME, &STL10),
            Self::Mnist => Packed::Idx.read(&cache().fetch(MNIST_HOME, &MNIST)?, part),
            Self::FashionMnist => Packed::Idx.read(&cache().fetch(FASHION_HOME, &FASHION)?, part),
            Self::Svhn => Packed::Svhn.read(&cache().fetch(SVHN_HOME, &SVHN)?, part),
        }
    }

    fn unpack(self, [train, test]: [&[u8]; 2], part: Part, options: &ReadOptions) -> Result<Dataset> {
        let (packed, mut text) = (if part == Part::Train { train } else { test }, String::new());
        flate2::read::GzDecoder::new(packed).read_to_string(&mut text).expect("an embedded table unpacks");
        table::parse(text, self.name(), &ReadOptions { like: options.like.clone(), ..ReadOptions::default() })
    }
}

const CLASSIC_MOONS: [&[u8]; 2] =
    [include_bytes!("../assets/moons-train.csv.gz"), include_bytes!("../assets/moons-test.csv.gz")];
const DIGITS: [&[u8]; 2] =
    [include_bytes!("../assets/digits-train.csv.gz"), include_bytes!("../assets/digits-test.csv.gz")];

const TORONTO: &str = "https://www.cs.toronto.edu/~kriz";
const MNIST_HOME: &str = "https://storage.googleapis.com/cvdf-datasets/mnist";
const FASHION_HOME: &str = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com";
const SVHN_HOME: &str = "http://ufldl.stanford.edu/housenumbers";
const STL10_HOME: &str = "http://ai.stanford.edu/~acoates/stl10";

const CIFAR10: Published = Published {
    name: "cifar-10-binary.tar.gz",
    bytes: 170_052_171,
    sha256: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
};
const CIFAR100: Published = Published {
    name: "cifar-100-binary.tar.gz",
    bytes: 168_513_733,
    sha256: "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
};
const STL10: Published = Published {
    name: "stl10_binary.tar.gz",
    bytes: 2_640_397_119,
    sha256: "f31fd99273a1acb8609c8db427cebb1de3f71de77758cdc0e22956e1289b9866",
};
const SVHN: [Published; 2] = [
    Published {
        name: "train_32x32.mat",
        bytes: 182_040_794,
        sha256: "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
    },
    Published {
        name: "test_32x32.mat",
        bytes: 64_275_384,
        sha256: "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
    },
];
const MNIST: [Published; 4] = [
    Published {
        name: "train-images-idx3-ubyte.gz",
        bytes: 9_912_422,
        sha256: "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    },
    Published {
        name: "train-labels-idx1-ubyte.gz",
        bytes: 28_881,
        sha256: "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    },
    Published {
        name: "t10k-images-idx3-ubyte.gz",
        bytes: 1_648_877,
        sha256: "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    },
    Published {
        name: "t10k-labels-idx1-ubyte.gz",
        bytes: 4_542,
        sha256: "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
];
const FASHION: [Published; 4] = [
    Published {
        name: "train-images-idx3-ubyte.gz",
        bytes: 26_421_880,
        sha256: "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    },
    Published {
        name: "train-labels-idx1-ubyte.gz",
        bytes: 29_515,
        sha256: "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    },
    Published {
        name: "t10k-images-idx3-ubyte.gz",
        bytes: 4_422_102,
        sha256: "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    },
    Published {
        name: "t10k-labels-idx1-ubyte.gz",
        bytes: 5_148,
        sha256: "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    },
];
