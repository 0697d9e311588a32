//! Requests that outlast a busy server and a broken connection.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use ureq::config::RedirectAuthHeaders;
use ureq::http::{Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Body, BodyReader};

pub const PATIENCE: Duration = Duration::from_secs(30);
/// In a row, without a byte gained.
const ATTEMPTS: u32 = 4;
const MOST_REDIRECTS: u32 = 10;
/// The statuses after which the hub's own client asks again.
const PASSING: [u16; 6] = [408, 429, 500, 502, 503, 504];
/// The hub counts requests over five minutes.
const LONGEST_PAUSE: u64 = 300;

#[derive(Clone, Copy)]
pub struct Client<'a> {
    /// How long the server may stay silent.
    pub patience: Duration,
    /// It goes only to the scheme, host and port that are asked.
    pub token: Option<&'a str>,
}

/// Where redirects within one server lead.
pub struct Trail {
    pub address: String,
    /// At least one. The last may redirect to another server, or be a 404.
    pub replies: Vec<Response<Body>>,
}

impl Trail {
    /// The first that any reply has.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.replies.iter().find_map(|reply| header(reply, name))
    }

    pub fn last(&self) -> &Response<Body> {
        self.replies.last().expect("a trail starts with a reply")
    }
}

impl<'a> Client<'a> {
    /// The error's kind is `PermissionDenied` for a 401 or 403.
    pub fn head(self, address: &str) -> io::Result<Trail> {
        let origin = address.match_indices('/').nth(2).map_or(address, |(end, _)| &address[..end]);
        let mut trail = Trail { address: address.into(), replies: Vec::new() };
        while trail.replies.len() < MOST_REDIRECTS as usize {
            trail.replies.push(self.ask(Method::HEAD, &trail.address, 0)?);
            let target = header(trail.last(), "location").filter(|_| trail.last().status().is_redirection());
            let path = target.map(|target| target.strip_prefix(origin).unwrap_or(target));
            match path.filter(|path| path.starts_with('/') && !path.starts_with("//")) {
                Some(path) => trail.address = format!("{origin}{path}"),
                None => return Ok(trail),
            }
        }
        Err(io::Error::other("the server redirects in a circle"))
    }

    /// The bytes from `first` on. Any redirect is followed, without the token. The file must not change meanwhile.
    pub fn get(self, address: &'a str, first: u64) -> io::Result<Download<'a>> {
        let (body, length) = self.open(address, first)?;
        Ok(Download { client: self, address, length, body, done: first })
    }

    /// Also returns the whole file's length.
    fn open(self, address: &str, first: u64) -> io::Result<(BodyReader<'static>, Option<u64>)> {
        let reply = self.ask(Method::GET, address, first)?;
        if reply.status() == 404 {
            return Err(io::Error::new(ErrorKind::NotFound, "the server answers 404 Not Found"));
        }
        let range = header(&reply, "content-range").filter(|_| reply.status() == 206);
        // A server may ignore the range, and start again.
        let start = range.and_then(|range| range.strip_prefix("bytes ")?.split('-').next()?.parse().ok()).unwrap_or(0);
        let repeated =
            first.checked_sub(start).ok_or_else(|| io::Error::other("the server skipped part of the file"))?;
        let length = reply.body().content_length().map(|rest| start + rest);
        let mut body = reply.into_body().into_reader();
        io::copy(&mut body.by_ref().take(repeated), &mut io::sink())?;
        Ok((body, length))
    }

    /// A 404 is a reply.
    fn ask(self, method: Method, address: &str, from: u64) -> io::Result<Response<Body>> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let (error, asked) = match self.ask_once(method.clone(), address, from) {
                Ok(reply) if reply.status().as_u16() < 400 || reply.status() == 404 => return Ok(reply),
                Ok(reply) => {
                    let kind = match reply.status().as_u16() {
                        401 | 403 => ErrorKind::PermissionDenied,
                        status if PASSING.contains(&status) => ErrorKind::ResourceBusy,
                        _ => ErrorKind::Other,
                    };
                    (io::Error::new(kind, format!("the server answers {}", reply.status())), pause_asked(&reply))
                }
                Err(error) => (error, None),
            };
            let passing = [
                ErrorKind::ResourceBusy,
                ErrorKind::ConnectionReset,
                ErrorKind::ConnectionAborted,
                ErrorKind::UnexpectedEof,
            ];
            if attempt == ATTEMPTS || !passing.contains(&error.kind()) || asked > Some(LONGEST_PAUSE) {
                return Err(error);
            }
            let pause = asked.map_or(Duration::from_millis(250 << attempt), Duration::from_secs);
            tracing::warn!("trying again in {pause:?}, after: {error}");
            std::thread::sleep(pause);
        }
    }

    fn ask_once(self, method: Method, address: &str, from: u64) -> io::Result<Response<Body>> {
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            // The checksums are those of the files as stored.
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(if method == Method::GET { MOST_REDIRECTS } else { 0 })
            // `SameHost` would pass the token to another port.
            .redirect_auth_headers(RedirectAuthHeaders::Never)
            .timeout_connect(Some(self.patience.min(PATIENCE)))
            .timeout_per_read(Some(self.patience));
        let token = self.token.map(|token| ("Authorization", format!("Bearer {token}")));
        let headers = token.into_iter().chain((from > 0).then(|| ("Range", format!("bytes={from}-"))));
        let request = headers
            .fold(Request::builder().method(method).uri(address), |request, (name, value)| request.header(name, value));
        agent.build().new_agent().run(request.body(()).map_err(io::Error::other)?).map_err(ureq::Error::into_io)
    }
}

pub fn header<'r>(reply: &'r Response<Body>, name: &str) -> Option<&'r str> {
    reply.headers().get(name)?.to_str().ok()
}

/// In seconds. The hub says it as in `RateLimit: "resolvers";r=0;t=55`.
fn pause_asked(reply: &Response<Body>) -> Option<u64> {
    let limit = header(reply, "ratelimit").filter(|_| reply.status() == 429);
    let reset = || limit?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    header(reply, "retry-after").or_else(reset)?.parse().ok()
}

/// A file's bytes. Where the connection breaks, it asks for the rest.
pub struct Download<'a> {
    client: Client<'a>,
    address: &'a str,
    /// Of the whole file.
    pub length: Option<u64>,
    body: BodyReader<'static>,
    done: u64,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut read = self.body.read(buffer);
        for _ in 1..ATTEMPTS {
            let Err(error) = &read else { break };
            tracing::warn!("asking for the rest of {}, after: {error}", self.address);
            read = self.client.open(self.address, self.done).and_then(|(body, _)| {
                self.body = body;
                self.body.read(buffer)
            });
        }
        read.inspect(|&count| self.done += count as u64)
    }
}
