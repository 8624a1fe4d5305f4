//! The rows of failures, their signatures and their files.

use super::*;

enumerations! {
    FailureKind {
        Exception = 0, TestMethods = 1, OutputAnalyzer = 2, IrRule = 3, Gtest = 4, VmError = 5, Signal = 6,
        NativeOutOfMemory = 7, CodeCacheFull = 8, OpenJ9 = 9, Timeout = 10, AgentError = 11, VmStartUp = 12,
        CompileError = 13, MissingNativeLibrary = 14, HostFault = 15, BareExit = 16, TestError = 17,
        Jfr = 18, TestRecording = 19, Exhaustion = 20, KilledParent = 21,
    }
}

structs! {
    Failure {
        #[prost(bytes = "vec", tag = 1)] id: Vec<u8>,
        #[prost(bytes = "vec", tag = 2)] campaign: Vec<u8>,
        #[prost(message, optional, tag = 3)] run: Option<Run>,
        #[prost(uint32, tag = 4)] outcome: u32,
        #[prost(uint32, tag = 5)] way: u32,
        #[prost(sfixed64, optional, tag = 6)] seed: Option<i64>,
        #[prost(string, tag = 7)] host: String,
        #[prost(message, optional, tag = 8)] ended: Option<Time>,
        #[prost(message, optional, tag = 9)] duration: Option<Time>,
        #[prost(bool, tag = 10)] superseded: bool,
        #[prost(message, optional, tag = 11)] evidence: Option<Evidence>,
    }
    Evidence {
        #[prost(string, tag = 1)] status: String,
        #[prost(message, repeated, tag = 2)] signatures: Vec<Signature>,
        #[prost(message, repeated, tag = 3)] artifacts: Vec<Artifact>,
        #[prost(float, tag = 4)] load: f32,
        #[prost(message, optional, tag = 20)] disturbed: Option<Disturbed>,
        #[prost(string, repeated, tag = 6)] predecessors: Vec<String>,
    }
    Signature {
        #[prost(string, tag = 1)] id: String,
        #[prost(uint32, tag = 2)] kind: u32,
        #[prost(string, tag = 3)] title: String,
        #[prost(string, tag = 4)] lines: String,
        #[prost(uint32, tag = 5)] version: u32,
        #[prost(message, optional, tag = 6)] former: Option<FormerSignature>,
    }
    FormerSignature {
        #[prost(string, tag = 1)] id: String,
        #[prost(string, tag = 2)] title: String,
        #[prost(string, tag = 3)] lines: String,
    }
    Artifact {
        #[prost(string, tag = 1)] name: String,
        #[prost(uint64, tag = 2)] size: u64,
        #[prost(bytes = "vec", optional, tag = 3)] digest: Option<Vec<u8>>,
        #[prost(string, optional, tag = 4)] dropped: Option<String>,
    }
    SeenSignature {
        #[prost(message, optional, tag = 1)] signature: Option<Signature>,
        #[prost(bytes = "vec", tag = 2)] example_run: Vec<u8>,
        #[prost(uint64, tag = 3)] seen: u64,
        #[prost(message, optional, tag = 4)] first: Option<Time>,
        #[prost(message, optional, tag = 5)] last: Option<Time>,
        #[prost(bool, tag = 6)] has_core: bool,
        #[prost(string, repeated, tag = 7)] always_after: Vec<String>,
    }
    RunPlace {
        #[prost(bytes = "vec", tag = 1)] campaign: Vec<u8>,
        #[prost(message, optional, tag = 2)] run: Option<Run>,
        #[prost(uint64, tag = 3)] lease: u64,
    }
    StoredArtifact {
        #[prost(uint64, tag = 1)] size: u64,
        #[prost(bool, tag = 2)] pinned: bool,
        #[prost(uint32, optional, tag = 3)] siblings: Option<u32>,
        #[prost(message, optional, tag = 4)] place: Option<Place>,
        #[prost(bool, tag = 5)] lost: bool,
    }
    Place {
        #[prost(uint32, tag = 1)] volume: u32,
        #[prost(bytes = "vec", optional, tag = 2)] base: Option<Vec<u8>>,
    }
    StoredVolume {
        #[prost(bool, tag = 1)] pinned: bool,
        #[prost(uint64, tag = 2)] bytes: u64,
        #[prost(message, optional, tag = 3)] written: Option<Time>,
        #[prost(string, optional, tag = 4)] dropped: Option<String>,
        #[prost(bool, tag = 5)] damaged: bool,
    }
}
