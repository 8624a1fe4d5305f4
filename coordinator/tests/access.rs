//! Every call, over real TLS and gRPC, with every kind of token.

use jtfarm_coordinator::{Coordinator, Identity, Listener, Options, init};
use jtfarm_model::{Lease, Machine, Order, Role};
use jtfarm_proto::v1::worker_message::Message;
use jtfarm_proto::{
    Address, Connection, DESCRIPTORS, Join, PROTOCOL_HEADER, SERVER_NAME, Wire, from_wire, v1,
};
use prost::Message as _;
use tokio_stream::StreamExt;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request};

struct Farm(tempfile::TempDir);

impl Farm {
    async fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        init(directory.path(), &listener.local_addr().unwrap().to_string()).unwrap();
        let coordinator = Coordinator::open(
            directory.path(),
            Some(Identity::read(directory.path()).unwrap()),
            Options::default(),
        )
        .unwrap();
        tokio::spawn(async move { coordinator.serve(Listener::Tcp(listener)).await });
        Self(directory)
    }

    fn join(&self, role: Role) -> Join {
        std::fs::read_to_string(self.0.path().join(format!("{role}.join"))).unwrap().parse().unwrap()
    }

    fn connect(&self, role: Role) -> Connection {
        Connection::to(&Address::Remote(self.join(role))).unwrap()
    }

    async fn new_token(&self, name: &str, role: Role) -> Join {
        let request = v1::TokenRequest { name: name.to_owned(), role: role.into_wire() };
        self.connect(Role::Operator)
            .farm()
            .create_token(request)
            .await
            .unwrap()
            .into_inner()
            .join
            .parse()
            .unwrap()
    }

    /// Sends an empty message, which is a valid one of every type.
    async fn call(&self, path: &str, headers: &[(&'static str, String)]) -> Code {
        let join = self.join(Role::Viewer);
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(join.authority_pem()))
            .domain_name(SERVER_NAME);
        let channel = Endpoint::from_shared(format!("https://{}", join.address))
            .unwrap()
            .tls_config(tls)
            .unwrap()
            .connect()
            .await
            .unwrap();
        let mut client = tonic::client::Grpc::new(channel);
        client.ready().await.unwrap();
        let mut request = Request::new(tokio_stream::once(()));
        headers
            .iter()
            .for_each(|(name, value)| drop(request.metadata_mut().insert(*name, value.parse().unwrap())));
        let reply = client
            .streaming(request, path.parse().unwrap(), tonic_prost::ProstCodec::<(), ()>::default())
            .await;
        reply.map_or_else(|status| status.code(), |_| Code::Ok)
    }
}

fn bearer(join: &Join) -> [(&'static str, String); 1] {
    [("authorization", format!("Bearer {}", join.token))]
}

/// A call that is added to the API fails here until it is given its roles.
fn roles(path: &str) -> &'static [Role] {
    use Role::{Operator, Viewer, Worker};
    match path.rsplit('/').next().unwrap() {
        "Submit" | "Control" | "Delete" | "Regroup" | "FindToChange" | "Verify" | "GetPlan" | "GetJob"
        | "Backup" | "FindMissing" | "Upload" | "Admit" | "AddRule" | "RemoveRule" | "CreateToken"
        | "ListTokens" | "RevokeToken" => &[Operator],
        "List" | "Get" | "Watch" | "GetReport" | "Render" | "RenderHistory" | "ListRuns" | "ListFailures"
        | "GetRun" | "GetArtifact" | "ListWorkers" | "ListRules" => &[Operator, Viewer],
        "Connect" | "PutArtifact" | "GetClasses" | "PutClasses" => &[Worker],
        "Download" => &[Operator, Worker],
        "Identify" | "Check" | "ServerReflectionInfo" => &[Operator, Viewer, Worker],
        other => panic!("{other} has no roles"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_is_refused_without_the_right_token() {
    let farm = Farm::start().await;
    let revoked = farm.new_token("former", Role::Operator).await;
    farm.connect(Role::Operator)
        .farm()
        .revoke_token(v1::TokenReference { name: "former".to_owned() })
        .await
        .unwrap();
    let services = prost_types::FileDescriptorSet::decode(DESCRIPTORS)
        .unwrap()
        .file
        .into_iter()
        .flat_map(|file| file.service);
    let mut paths = vec![
        "/grpc.health.v1.Health/Check".to_owned(),
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo".to_owned(),
    ];
    for service in services {
        paths.extend(
            service.method.iter().map(|method| format!("/jtfarm.v1.{}/{}", service.name(), method.name())),
        );
    }
    assert!(paths.len() > 25);
    for path in &paths {
        let unknown = [("authorization", "Bearer 0".to_owned())];
        for headers in [&[][..], &bearer(&revoked), &unknown] {
            assert_eq!(farm.call(path, headers).await, Code::Unauthenticated, "{path}");
        }
        for role in [Role::Viewer, Role::Operator, Role::Worker] {
            let code = farm.call(path, &bearer(&farm.join(role))).await;
            assert!(![Code::Unauthenticated, Code::Unimplemented].contains(&code), "{path} as {role}");
            assert_eq!(code != Code::PermissionDenied, roles(path).contains(&role), "{path} as {role}");
        }
    }
    let hold = v1::WatchRequest { campaign: "last".to_owned(), hold: true, force: false };
    assert_eq!(
        farm.connect(Role::Viewer).campaigns().watch(hold).await.unwrap_err().code(),
        Code::PermissionDenied
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn another_version_another_farm_and_plain_text_are_refused() {
    let (farm, other) = (Farm::start().await, Farm::start().await);
    let [token] = bearer(&farm.join(Role::Viewer));
    assert_eq!(
        farm.call("/jtfarm.v1.Farm/Identify", &[token, (PROTOCOL_HEADER, "0".to_owned())]).await,
        Code::FailedPrecondition
    );

    let impostor = Join { address: other.join(Role::Viewer).address, ..farm.join(Role::Viewer) };
    let refusal = Connection::to(&Address::Remote(impostor)).unwrap().farm().identify(()).await.unwrap_err();
    assert!(jtfarm_proto::describe(&refusal).contains("certificate"), "{refusal}");

    let plain =
        Endpoint::from_shared(format!("http://{}", farm.join(Role::Viewer).address)).unwrap().connect_lazy();
    let refusal = v1::farm_client::FarmClient::new(plain).identify(()).await.unwrap_err();
    assert!(std::error::Error::source(&refusal).is_some(), "the coordinator answered without TLS: {refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_cannot_report_on_anothers_lease_or_take_its_name() {
    use jtfarm_model::{
        Build, Ending, Execution, Outcome, Plan, Platform, RunReport, Settings, Setup, Submission, Suite,
        Test, Way,
    };
    let farm = Farm::start().await;
    let stranger = Connection::to(&Address::Remote(farm.new_token("stranger", Role::Worker).await)).unwrap();
    let connect = async |connection: &Connection, name: &str, later: Option<Message>| {
        let machine =
            Machine { name: name.to_owned(), platforms: vec![Platform::X86_64], ..Machine::default() };
        let hello = Message::Hello(v1::Hello { machine: machine.into_wire(), ..v1::Hello::default() });
        let messages =
            [hello].into_iter().chain(later).map(|message| v1::WorkerMessage { message: Some(message) });
        connection
            .work()
            .connect(tokio_stream::iter(messages).chain(tokio_stream::pending()))
            .await
            .map(tonic::Response::into_inner)
    };
    let mut orders = connect(&farm.connect(Role::Worker), "owner", None).await.unwrap();
    let suite = Suite { tests: vec![Test::default()], ..Suite::default() };
    let plan = Plan {
        builds: vec![Build::default()],
        suites: vec![suite],
        setups: vec![Setup::default()],
        ..Plan::default()
    };
    let submission: v1::Submission = Submission { settings: Settings::default(), plan }.into_wire();
    farm.connect(Role::Operator).campaigns().submit(submission).await.unwrap();
    let Order::Lease(Lease { id, campaign, runs, .. }) =
        from_wire(orders.message().await.unwrap().unwrap()).unwrap()
    else {
        panic!("no lease")
    };

    assert_eq!(connect(&stranger, "owner", None).await.unwrap_err().code(), Code::AlreadyExists);
    let execution = Execution {
        outcome: Outcome::Passed,
        way: Way::Jtreg,
        duration: Default::default(),
        seed: None,
        not_replayable: None,
        agents: Vec::new(),
        evidence: None,
    };
    let reports =
        vec![RunReport { sequence: 0, lease: id, campaign, run: runs[0], ending: Ending::Ran(execution) }]
            .into_wire();
    let mut answers =
        connect(&stranger, "stranger", Some(Message::Reports(v1::RunReports { reports }))).await.unwrap();
    assert!(matches!(from_wire(answers.message().await.unwrap().unwrap()), Ok(Order::Acknowledge(_))));
    let campaign = farm
        .connect(Role::Viewer)
        .campaigns()
        .get(v1::CampaignReference { campaign: "last".to_owned() })
        .await
        .unwrap();
    assert_eq!(campaign.into_inner().progress.unwrap().remaining, Some(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn classes_are_shared_only_whole_and_under_their_own_key() {
    use jtfarm_bundle::sealed::Sealed;
    use jtfarm_model::Digest;
    let farm = Farm::start().await;
    let (worker, key, other) = (farm.connect(Role::Worker), Digest::of(b"key"), Digest::of(b"other"));
    let put = async |key: Digest, data: Vec<u8>| {
        let reply = worker.bundles().put_classes(v1::Classes { key: key.into_wire(), data }).await;
        reply.map(drop).map_err(|status| status.code())
    };
    let get = async |key: Digest| {
        let reply = worker.bundles().get_classes(v1::ClassesKey { key: key.into_wire() }).await;
        reply.map(|classes| classes.into_inner().data).map_err(|status| status.code())
    };
    let data = Sealed::new(key, b"classes").into_bytes();
    assert_eq!(put(other, data.clone()).await, Err(Code::InvalidArgument));
    assert_eq!(put(key, data[1..].to_vec()).await, Err(Code::InvalidArgument));
    assert_eq!(put(key, data.clone()).await, Ok(()));
    assert_eq!((get(key).await, get(other).await), (Ok(data), Err(Code::NotFound)));
    std::fs::write(farm.0.path().join(format!("classes/{key}")), "damaged").unwrap();
    assert_eq!(get(key).await, Err(Code::NotFound));
}
