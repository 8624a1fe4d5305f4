//! Serves the API and the dashboard on a listener.

mod pacing;

use std::time::Duration;

use axum::http::{HeaderMap, header};
use jtfarm_proto::v1::bundles_server::BundlesServer;
use jtfarm_proto::v1::campaigns_server::CampaignsServer;
use jtfarm_proto::v1::farm_server::FarmServer;
use jtfarm_proto::v1::work_server::WorkServer;
use jtfarm_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tower::ServiceExt;

pub use self::pacing::NoIdleLimit;
use self::pacing::paced;
use crate::access::Gate;
use crate::services::IDLE_LIMIT;
use crate::{Coordinator, CoordinatorError};

pub enum Listener {
    /// A local farm's private socket.
    Local(UnixListener),
    /// Always with TLS and tokens.
    Tcp(TcpListener),
}

impl Coordinator {
    /// Serves until the listener ends, or until the store fails.
    pub async fn serve(&self, listener: Listener) -> Result<(), CoordinatorError> {
        self.serve_with_idle_limit(listener, IDLE_LIMIT).await
    }

    /// A response ends when its client has read nothing of it for `idle_limit`.
    pub async fn serve_with_idle_limit(
        &self,
        listener: Listener,
        idle_limit: Duration,
    ) -> Result<(), CoordinatorError> {
        let mut server = Server::builder().accept_http1(true);
        let mut gate = Gate::Owner;
        if let Listener::Tcp(listener) = &listener {
            // Each connection inherits this, and is closed by the kernel if its client takes no bytes at all.
            socket2::SockRef::from(listener).set_tcp_user_timeout(Some(IDLE_LIMIT))?;
            let identity = self
                .identity
                .as_ref()
                .ok_or_else(|| CoordinatorError::Setup("a TCP listener needs certificates".to_owned()))?;
            gate = Gate::Tokens(self.store.clone());
            server = server
                .tls_config(
                    ServerTlsConfig::new().identity(identity.server.clone()).timeout(Duration::from_secs(30)),
                )?
                .http2_keepalive_interval(Some(Duration::from_secs(30)))
                .http2_keepalive_timeout(Some(Duration::from_secs(30)));
        }
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS);
            builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let (_health_reporter, health) = tonic_health::server::health_reporter();
        let api = Routes::new(health)
            .add_service(reflection().build_v1().expect("the descriptors are valid"))
            .add_service(reflection().build_v1alpha().expect("the descriptors are valid"))
            .add_service(CampaignsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(BundlesServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(WorkServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(FarmServer::new(self.clone()))
            .prepare();
        let (web, api) = (crate::web::router(self.clone(), gate.clone()), InterceptedService::new(api, gate));
        let coordinator = self.clone();
        let either = move |request: axum::extract::Request| async move {
            let response = match is_grpc(request.headers()) {
                true => {
                    api.oneshot(request).await.map(|it| coordinator.with_packs(it.map(axum::body::Body::new)))
                }
                false => web.oneshot(request).await,
            };
            response.map(|response| paced(response, idle_limit))
        };
        let router = server.add_routes(axum::Router::new().fallback(either).into());
        let serving = async {
            match listener {
                Listener::Local(listener) => {
                    router.serve_with_incoming(UnixListenerStream::new(listener)).await
                }
                Listener::Tcp(listener) => {
                    router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await
                }
            }
        };
        let mut failure = self.dispatcher.failure.clone();
        tokio::select! {
            served = serving => Ok(served?),
            () = self.clean_up_periodically() => Ok(()),
            _ = failure.changed() => {
                let cause = failure.borrow().clone().map(CoordinatorError::Stopped);
                Err(cause.unwrap_or_else(|| CoordinatorError::Setup("the dispatcher has stopped".to_owned())))
            }
        }
    }
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}
