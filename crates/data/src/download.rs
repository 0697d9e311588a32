//! Fetches published files into a cache. A file appears there only whole and checked.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::dataset::hex;
use crate::transfer::{Client, PATIENCE};
use crate::{Error, Meter, Result};

/// Where downloads, embeddings and decoded images are kept: `HALFLIT_CACHE`, or `halflit` in the user's cache.
pub fn cache_folder() -> PathBuf {
    std::env::var_os("HALFLIT_CACHE")
        .map_or_else(|| dirs::cache_dir().unwrap_or_default().join("halflit"), PathBuf::from)
}

pub struct Published {
    pub name: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

/// One set's folder in the cache.
pub struct Cache {
    folder: PathBuf,
    /// Where to fetch from instead of the set's home.
    mirror: Option<String>,
}

impl Cache {
    pub fn of_user(set: &str) -> Self {
        let mirror =
            std::env::var("HALFLIT_MIRROR").ok().map(|mirror| format!("{}/{set}", mirror.trim_end_matches('/')));
        Self { folder: cache_folder().join(set), mirror }
    }

    /// Returns the folder that holds the files.
    pub fn fetch(&self, home: &str, files: &[Published]) -> Result<PathBuf> {
        let base = self.mirror.as_deref().unwrap_or(home);
        for file in files {
            let (path, address) = (self.folder.join(file.name), format!("{base}/{}", file.name));
            let wanted = Wanted { address: &address, sha256: Some(file.sha256), most_bytes: file.bytes };
            if wanted.is_at(&path) {
                continue;
            }
            let partial = path.with_added_extension("incomplete");
            wanted.save(Client { patience: PATIENCE, token: None }, &partial, &path).map_err(|error| {
                let names: Vec<_> = files.iter().map(|file| file.name).collect();
                Error::Download(format!(
                    "cannot download {address}: {error}. Try again, or get {} some other way and put the files in {}, \
                     or give a folder of the unpacked files as DATA.",
                    names.join(", "),
                    self.folder.display()
                ))
            })?;
        }
        Ok(self.folder.clone())
    }

    /// Returns the folder `inner` of a gzipped tar archive.
    pub fn unpacked(&self, home: &str, archive: &Published, inner: &str) -> Result<PathBuf> {
        let target = self.folder.join(inner);
        if target.is_dir() {
            return Ok(target);
        }
        let path = self.fetch(home, std::slice::from_ref(archive))?.join(archive.name);
        let unpack = || {
            let scratch = tempfile::tempdir_in(&self.folder)?;
            tar::Archive::new(flate2::read::GzDecoder::new(File::open(&path)?)).unpack(&scratch)?;
            fs::rename(scratch.path().join(inner), &target)
        };
        match unpack() {
            // Another run may have got there first.
            Err(error) if !target.is_dir() => Err(Error::Download(format!(
                "cannot unpack {}: {error}. Free some space, or set HALFLIT_CACHE to another folder.",
                path.display()
            ))),
            _ => Ok(target),
        }
    }
}

/// A file on a server.
pub struct Wanted<'a> {
    pub address: &'a str,
    pub sha256: Option<&'a str>,
    /// So that an endless reply cannot fill the disk.
    pub most_bytes: u64,
}

impl Wanted<'_> {
    /// Gathers the file in `partial`, and moves it to `path` once it is whole. One with a checksum outlasts a stop there.
    pub fn save(&self, client: Client, partial: &Path, path: &Path) -> io::Result<()> {
        [partial, path].iter().try_for_each(|file| fs::create_dir_all(file.with_file_name("")))?;
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(partial)?;
        // Another process may be fetching it. Some network file systems have no locks.
        let _ = file.lock();
        if self.is_at(path) {
            return Ok(());
        }
        // A server refuses a range that starts at the end.
        let kept =
            if self.sha256.is_some() { file.metadata()?.len().min(self.most_bytes).saturating_sub(1) } else { 0 };
        file.set_len(kept)?;
        file.seek(SeekFrom::End(0))?;
        let body = client.get(self.address, kept)?;
        if let Some(bytes @ 1_000_000..) = body.length {
            tracing::info!("downloading {} ({:.1} MB)", self.address, bytes.saturating_sub(kept) as f64 / 1e6);
        }
        let meter = Meter::new("bytes fetched", body.length.map(|bytes| bytes.saturating_sub(kept)));
        each_chunk(body.take((self.most_bytes - kept).saturating_add(1)), |chunk| {
            meter.add(chunk.len() as u64);
            file.write_all(chunk)
        })?;
        file.rewind()?;
        self.check(&file).inspect_err(|_| drop(fs::remove_file(partial)))?;
        file.sync_all().and_then(|()| fs::rename(partial, path))
    }

    fn is_at(&self, path: &Path) -> bool {
        File::open(path).and_then(|file| self.check(&file)).is_ok()
    }

    fn check(&self, file: &File) -> io::Result<()> {
        let mut hash = Sha256::new();
        each_chunk(file, |chunk| {
            hash.update(chunk);
            Ok(())
        })?;
        if self.sha256.is_some_and(|sha256| hex(&hash.finalize()) != sha256) {
            return Err(io::Error::other("its checksum is not the published one"));
        }
        Ok(())
    }
}

fn each_chunk(mut from: impl Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut chunk = vec![0; 1 << 16];
    while let length @ 1.. = from.read(&mut chunk)? {
        take(&chunk[..length])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    const ABC: Published = Published {
        name: "abc.txt",
        bytes: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };

    /// Answers one request with each reply, on loopback, and then goes away.
    fn serve(replies: Vec<Vec<u8>>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for reply in replies {
                let (mut client, _) = listener.accept().unwrap();
                let head = Vec::from_iter(
                    BufReader::new(&client).lines().map_while(io::Result::ok).take_while(|line| !line.is_empty()),
                );
                // A part is sent only to a client that asks for that very part.
                let part =
                    String::from_utf8_lossy(&reply).split_once("Range: bytes ").map(|(_, rest)| rest[..2].to_owned());
                assert!(part.is_none_or(|part| {
                    head.iter().any(|line| line.eq_ignore_ascii_case(&format!("range: bytes={part}")))
                }));
                client.write_all(&reply).unwrap();
            }
        });
        address
    }

    fn reply(head: &str, length: usize, body: &[u8]) -> Vec<u8> {
        [format!("HTTP/1.1 {head}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat()
    }

    fn cache() -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { folder: root.path().join("set"), mirror: None };
        (root, cache)
    }

    #[test]
    fn follows_a_redirect_and_then_serves_from_the_cache() {
        let (_root, cache) = cache();
        let home = serve(vec![reply("302 Found\r\nLocation: /moved", 0, b""), reply("200 OK", 3, b"abc")]);
        for _ in 0..2 {
            assert_eq!(fs::read(cache.fetch(&home, &[ABC]).unwrap().join(ABC.name)).unwrap(), b"abc");
        }
    }

    #[test]
    fn waits_for_a_busy_server_and_asks_for_the_rest_after_each_break() {
        let (_root, cache) = cache();
        let home = serve(vec![
            reply("503 Busy\r\nRetry-After: 0", 0, b""),
            reply("200 OK", 3, b"a"),
            reply("429 Slow\r\nRateLimit: \"resolvers\";r=0;t=0", 0, b""),
            reply("206 Part\r\nContent-Range: bytes 1-2/3", 2, b"b"),
            reply("200 OK", 3, b"abc"),
        ]);
        assert_eq!(fs::read(cache.fetch(&home, &[ABC]).unwrap().join(ABC.name)).unwrap(), b"abc");
    }

    #[test]
    fn a_later_run_asks_only_for_the_rest() {
        let (_root, cache) = cache();
        assert!(cache.fetch(&serve(vec![reply("200 OK", 3, b"ab")]), &[ABC]).is_err());
        cache.fetch(&serve(vec![reply("206 Part\r\nContent-Range: bytes 1-2/3", 2, b"bc")]), &[ABC]).unwrap();
        assert_eq!(fs::read(cache.folder.join(ABC.name)).unwrap(), b"abc");
        assert_eq!(fs::read_dir(&cache.folder).unwrap().count(), 1);
    }

    #[test]
    fn replaces_a_damaged_copy_only_with_a_whole_one() {
        let (_root, cache) = cache();
        fs::create_dir(&cache.folder).unwrap();
        fs::write(cache.folder.join(ABC.name), "abd").unwrap();
        assert!(cache.fetch(&serve(vec![reply("404 No", 0, b"")]), &[ABC]).is_err());
        assert_eq!(fs::read(cache.folder.join(ABC.name)).unwrap(), b"abd");
        let folder = cache.fetch(&serve(vec![reply("200 OK", 3, b"abc")]), &[ABC]).unwrap();
        assert_eq!(fs::read(folder.join(ABC.name)).unwrap(), b"abc");
    }

    #[test]
    fn a_failure_leaves_no_file_and_says_how_to_supply_the_file() {
        for bad in [
            reply("200 OK", 3, b"abd"),
            reply("200 OK", 3, b"a"),
            reply("200 OK", 4, b"abcd"),
            reply("404 No", 0, b""),
            reply("429 Slow\r\nRetry-After: 9999", 0, b""),
        ] {
            let (_root, cache) = cache();
            let message = cache.fetch(&serve(vec![bad]), &[ABC]).unwrap_err().to_string();
            assert!(message.contains(&format!("put the files in {}", cache.folder.display())), "{message}");
            assert!(!cache.folder.join(ABC.name).exists());
        }
    }

    #[test]
    fn unpacks_an_archive() {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_size(3);
        header.set_mode(0o644);
        tar.append_data(&mut header, "inner/abc.txt", b"abc".as_slice()).unwrap();
        let packed = tar.into_inner().unwrap().finish().unwrap();
        let archive =
            Published { name: "a.tar.gz", bytes: packed.len() as u64, sha256: hex(&Sha256::digest(&packed)).leak() };

        let (_root, cache) = cache();
        let folder = cache.unpacked(&serve(vec![reply("200 OK", packed.len(), &packed)]), &archive, "inner").unwrap();
        assert_eq!(fs::read(folder.join("abc.txt")).unwrap(), b"abc");
    }
}
