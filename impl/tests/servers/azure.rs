//! Against Azurite, an emulator.

use std::time::Duration;

use leasehold::store::Severity;
use leasehold_testkit::{Azurite, FakeServer, Proxy, Vendor};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_azure_storage::{Credential, RequestSigner};
use reqsign_core::{Context, SignRequest};
use reqsign_crypto_rustcrypto::RustCryptoProvider;

use crate::child::create_in_child;
use crate::common::{
    assert_conforms, assert_does_not_open, assert_rejected, body, open, put, severity,
};
use crate::{bucket, faults};

/// A SAS for the container `locks`.
async fn sas(permissions: &str) -> String {
    let request = http::Request::get("https://account.blob.test/locks").body(());
    let (mut head, key) = (
        request.unwrap().into_parts().0,
        Credential::with_shared_key(Azurite::ACCOUNT, Azurite::KEY),
    );
    let (signer, hour) =
        (RequestSigner::new().with_service_sas_permissions(permissions), Duration::from_secs(3600));
    let context = Context::new().with_crypto(RustCryptoProvider::new());
    signer.sign_request(&context, &mut head, Some(&key), Some(hour)).await.unwrap();
    head.uri.query().unwrap().to_owned()
}

#[tokio::test]
async fn conforms_with_a_key_and_with_a_sas() {
    let server = Azurite::start();
    let no_container = open(&server.url().replace("&create_container=true", "")).await;
    assert_rejected(no_container.read("a").await, "create_container=true");
    let store = open(&server.url()).await;
    assert_eq!(severity(&*store, "retention").await, Severity::Ok);
    assert_eq!(severity(&*store, "failover").await, Severity::Note);
    faults::assert_repairs(store.clone(), async |key| drop(put(&*store, key).await)).await;
    assert_rejected(
        open(&server.url().replace(Azurite::KEY, "hunter2A")).await.read("a").await,
        "HTTP 403",
    );
    assert_rejected(
        open(&server.url().replace(Azurite::KEY, "hunter2!")).await.read("a").await,
        "not base64",
    );

    let endpoint = format!("http://{}/{}", server.address(), Azurite::ACCOUNT);
    let url = |sas: &str| {
        format!("az://locks?endpoint={endpoint}&sas={}", utf8_percent_encode(sas, NON_ALPHANUMERIC))
    };
    assert_conforms(&url(&sas("rwdl").await)).await;
    assert_rejected(
        open(&url(&sas("r").await)).await.write("a", body(), None).await,
        "permissions rwdl",
    );
    assert_does_not_open(&format!("az://locks?account=a&endpoint={endpoint}"), "need https").await;

    let key = format!("AccountName={};AccountKey={}", Azurite::ACCOUNT, Azurite::KEY);
    for secret in [key, format!("SharedAccessSignature={}", sas("rwdl").await)] {
        let env =
            [("AZURE_STORAGE_CONNECTION_STRING", format!("BlobEndpoint={endpoint};{secret};"))];
        assert!(create_in_child("az://locks", env).contains("Applied("));
    }
}

#[tokio::test]
async fn requests_are_sent_once_and_denials_outlasted() {
    let server = Azurite::start();
    let proxy = Proxy::http(server.address(), Vendor::S3);
    bucket::assert_speaks_http(&server.url(), &proxy, Azurite::url_via).await;
    proxy.heal();
    bucket::assert_outlasts_a_denial(&Azurite::url_via(proxy.address()), &proxy, 401).await;
}

/// Entra is a fake, which gives every caller one unsigned token for storage that lasts until 2100.
#[tokio::test]
async fn logs_in_to_entra() {
    const TOKEN: &str = r#"{"expires_in":3600,"access_token":"eyJhbGciOiJub25lIn0.eyJpc3MiOiJodHRwczovL3N0cy53aW5kb3dzLm5ldC90LyIsImF1ZCI6Imh0dHBzOi8vc3RvcmFnZS5henVyZS5jb20iLCJpYXQiOjEsIm5iZiI6MSwiZXhwIjo0MTAyNDQ0ODAwfQ."}"#;
    let server = Azurite::with_tokens();
    let (entra, refusing) = (FakeServer::answering(200, TOKEN), FakeServer::answering(401, "{}"));
    let file = |name| server.server.dir().join(name).display().to_string();
    let url = format!(
        "az://locks?create_container=true&endpoint=https://{}/{}",
        server.address(),
        Azurite::ACCOUNT
    );
    let create = |entra: &FakeServer, login| {
        let env = [
            ("SSL_CERT_FILE", file("ca.pem")),
            ("AZURE_AUTHORITY_HOST", format!("http://{}", entra.address())),
            ("AZURE_TENANT_ID", "tenant".to_owned()),
            ("AZURE_CLIENT_ID", "client".to_owned()),
        ];
        create_in_child(&url, env.into_iter().chain([login]))
    };
    for login in [
        ("AZURE_CLIENT_SECRET", "hunter2".to_owned()),
        ("AZURE_FEDERATED_TOKEN_FILE", file("ca.pem")),
    ] {
        let (accepted, refused) = (create(&entra, login.clone()), create(&refusing, login));
        assert!(accepted.contains("Applied("), "{accepted}");
        assert!(
            refused.contains("Rejected") && refused.contains("cannot log in to Entra"),
            "{refused}"
        );
        assert!(!refused.contains("hunter2"), "{refused}");
    }
}
