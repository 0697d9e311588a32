//! Fetching a model's files, from a server on loopback that answers as the hub does.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use halflit_data::hub::Hub;

const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

struct Server {
    hub: Hub,
    requests: Arc<Mutex<Vec<String>>>,
    _cache: tempfile::TempDir,
}

fn request(client: &TcpStream) -> Vec<String> {
    BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// Another server on the same host, which logs whole requests.
fn other_port(log: Arc<Mutex<Vec<String>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            log.lock().unwrap().extend(request(&client));
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\nx").unwrap();
        }
    });
    address
}

/// The store gives these bodies for the weights in turn, and then the last again.
fn serve(bodies: &'static [&'static str]) -> Server {
    let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (endpoint, requests) =
        (format!("http://{}/", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let elsewhere = other_port(requests.clone());
    let (log, mut bodies) = (requests.clone(), bodies.iter().chain(std::iter::repeat(&bodies[bodies.len() - 1])));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = request(&client);
            let has_token = head.iter().any(|line| line.eq_ignore_ascii_case("authorization: Bearer secret"));
            let words: Vec<&str> = head[0].split(' ').collect();
            let (status, length, body) = match words[1] {
                _ if !has_token => ("401 Unauthorized".into(), 0, ""),
                "/owner/model/resolve/main/config.json" => {
                    ("307 Moved\r\nLocation: /owner/model/resolve/c0ffee/config.json".into(), 0, "")
                }
                "/owner/model/resolve/c0ffee/config.json" => {
                    ("200 OK\r\nX-Repo-Commit: c0ffee\r\nETag: \"0123\"".into(), 2, "{}")
                }
                "/owner/model/resolve/c0ffee/model.safetensors" => {
                    (format!("302 Found\r\nLocation: /store\r\nX-Linked-ETag: \"{ABC_SHA256}\""), 0, "")
                }
                "/owner/model/resolve/c0ffee/blip" => ("404 Not Found\r\nX-Error-Code: RepoNotFound".into(), 0, ""),
                "/owner/model/resolve/c0ffee/elsewhere" => (format!("302 Found\r\nLocation: {elsewhere}/file"), 0, ""),
                old if old.starts_with("/owner/old/") => {
                    (format!("307 Moved\r\nLocation: {}", old.replace("/old/", "/model/")), 0, "")
                }
                "/store" => (format!("200 OK\r\nETag: \"{}\"", "0".repeat(64)), 3, *bodies.next().unwrap()),
                _ => ("404 Not Found".into(), 0, ""),
            };
            log.lock().unwrap().push(head[0].clone());
            let body = if words[0] == "HEAD" { "" } else { body };
            let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}");
            // A client may hang up once it has seen the status.
            client.write_all(reply.as_bytes()).ok();
        }
    });
    let hub = Hub {
        endpoint: Some(endpoint),
        cache: cache.path().into(),
        token: Some("secret".into()),
        patience: Duration::from_secs(10),
    };
    Server { hub, requests, _cache: cache }
}

#[test]
fn files_come_once_into_the_usual_cache_despite_a_cut_reply() {
    let server = serve(&["a", "abc"]);
    let fetch = |hub: &Hub| {
        let repository = hub.open("owner/model").unwrap();
        ["config.json", "model.safetensors", "1_Pooling/config.json"].map(|name| repository.file(name).unwrap())
    };
    let (found, root) = (fetch(&server.hub), server.hub.cache.join("models--owner--model"));
    let snapshot = |name| Some(root.join("snapshots/c0ffee").join(name));
    assert_eq!(found, [snapshot("config.json"), snapshot("model.safetensors"), None]);
    assert_eq!(std::fs::read(snapshot("model.safetensors").unwrap()).unwrap(), b"abc");
    assert_eq!(std::fs::read(root.join("refs/main")).unwrap(), b"c0ffee");

    server.requests.lock().unwrap().clear();
    assert_eq!([fetch(&server.hub), fetch(&Hub { endpoint: None, ..server.hub.clone() })], [found.clone(), found]);
    assert!(server.requests.lock().unwrap().is_empty());
}

#[test]
fn a_wrong_file_is_not_kept() {
    let server = serve(&["abd"]);
    for name in ["model", "old"] {
        let repository = server.hub.open(&format!("owner/{name}")).unwrap();
        let message = repository.file("model.safetensors").unwrap_err().to_string();
        assert!(message.contains("checksum") && message.contains("--encoder none"), "{message}");
        for folder in ["snapshots/c0ffee", "blobs"] {
            assert_eq!(server.hub.cache.join(format!("models--owner--{name}/{folder}")).read_dir().unwrap().count(), 0);
        }
    }
}

#[test]
fn only_a_missing_file_is_remembered_as_missing_under_any_of_a_models_names() {
    let server = serve(&["abc"]);
    let repository = server.hub.open("owner/old").unwrap();
    assert_eq!(repository.file("modules.json").unwrap(), None);
    assert!(repository.file("blip").is_err() && repository.file("blip").is_err());
    assert!(repository.file("../../token").unwrap_err().to_string().contains("not one of its own"));
}

#[test]
fn the_token_stays_with_the_hubs_own_port() {
    let server = serve(&["abc"]);
    let file = server.hub.open("owner/model").unwrap().file("elsewhere").unwrap().unwrap();
    assert_eq!(std::fs::read(file).unwrap(), b"x");
    assert!(!server.requests.lock().unwrap().concat().contains("secret"));
}

#[test]
fn a_model_that_cannot_be_had_says_why() {
    let server = serve(&[""]);
    for (hub, name, cause) in [
        (server.hub.clone(), "owner/other", "no such model"),
        (Hub { token: None, ..server.hub.clone() }, "owner/model", "HF_TOKEN"),
        (Hub { endpoint: None, ..server.hub.clone() }, "owner/model", "HF_HUB_OFFLINE"),
        (server.hub.clone(), "../no/such/folder", "neither a folder nor an id"),
    ] {
        let message = hub.open(name).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(server.hub.cache.read_dir().unwrap().count(), 0);
}
