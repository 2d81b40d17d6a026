//! The fake's bearer tokens: those of its OAuth endpoint, and JWTs that service accounts sign.

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::header::AUTHORIZATION;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

use super::GcsFake;
use crate::http::{Request, Response, json_response};
use crate::program;

const WRITING_SCOPES: [&str; 3] =
    ["cloud-platform", "devstorage.full_control", "devstorage.read_write"];

#[derive(Debug, Default)]
pub(super) struct Auth {
    pub(super) required: bool,
    pub(super) public_keys: Vec<Vec<u8>>,
    /// When each access token expires.
    pub(super) tokens: HashMap<String, Instant>,
    /// How long new tokens last, if not an hour.
    pub(super) lifetime: Option<Duration>,
}

impl Auth {
    pub(super) fn admits(&self, request: &Request) -> bool {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = header.and_then(|value| value.strip_prefix("Bearer "));
        let is_live = |token| self.tokens.get(token).is_some_and(|end| Instant::now() < *end);
        !self.required || token.is_some_and(|token| is_live(token) || self.accepts(token))
    }

    /// Answers OAuth's refresh-token grant, which comes as JSON or as a form.
    pub(super) fn grant(&mut self, request: &Request) -> Response {
        let form = || url::form_urlencoded::parse(request.body()).collect();
        let asked: Value = serde_json::from_slice(request.body()).unwrap_or_else(|_| form());
        if asked["grant_type"] != "refresh_token"
            || asked["refresh_token"] != GcsFake::REFRESH_TOKEN
        {
            return json_response(400, &json!({ "error": "invalid_grant" }));
        }
        let lifetime = self.lifetime.unwrap_or(Duration::from_secs(3600));
        let (token, seconds) = (format!("fake-{}", fastrand::u64(..)), lifetime.as_secs());
        self.tokens.insert(token.clone(), Instant::now() + lifetime);
        json_response(
            200,
            &json!({ "access_token": token, "token_type": "Bearer", "expires_in": seconds }),
        )
    }

    fn accepts(&self, jwt: &str) -> bool {
        let Some(claims) = self.verified_claims(jwt) else { return false };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let scopes = claims["scope"].as_str().unwrap_or_default().split(' ');
        let mut scopes = scopes.filter_map(|s| s.strip_prefix("https://www.googleapis.com/auth/"));
        claims["exp"].as_u64() > Some(now) && scopes.any(|scope| WRITING_SCOPES.contains(&scope))
    }

    fn verified_claims(&self, jwt: &str) -> Option<Value> {
        let (signed, signature) = jwt.rsplit_once('.')?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        self.public_keys.iter().find(|key| {
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
            key.verify(signed.as_bytes(), &signature).is_ok()
        })?;
        let (_, claims) = signed.split_once('.')?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }
}

/// A new RSA key: the private half as PKCS#8 PEM, the public half as DER.
pub(super) fn generate_key() -> (String, Vec<u8>) {
    let arguments = ["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"];
    let output =
        Command::new(program("main/bin/openssl")).args(arguments).output().expect("openssl runs");
    let pem = String::from_utf8(output.stdout).expect("PEM is text");
    let base64: String = pem.lines().filter(|line| !line.starts_with("-----")).collect();
    let der = BASE64_STANDARD.decode(base64).expect("PEM holds base64");
    let public_key = RsaKeyPair::from_pkcs8(&der).expect("an RSA key").public().as_ref().to_vec();
    (pem, public_key)
}
