//! The farm's state for Prometheus.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use jtfarm_model::{Platform, WorkerState};
use jtfarm_scheduler::Census;
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, TextEncoder};
use strum::VariantArray;
use tonic::Status;

use super::Reply;
use crate::Coordinator;

pub async fn metrics(State(it): State<Coordinator>) -> Reply {
    let census = it.dispatcher.ask(|farm| Ok(farm.scheduler.census())).await?;
    let disk = it.blocking(|Coordinator { store, shelf, .. }| {
        Ok((
            [
                ("results", store.result_bytes()?),
                ("artifacts", store.volume_bytes()?),
                ("bundles", shelf.bytes()),
            ],
            store.free_bytes()?,
        ))
    });
    let (stored, free) = disk.await?;
    let text = encode(&census, stored, free).map_err(|error| Status::internal(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

fn encode(census: &Census, stored: [(&str, u64); 3], free: u64) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("jtfarm".to_owned()), None)?;
    let gauge = |name, help, label: Option<&str>, values: &[(&str, u64)]| {
        let gauge = GaugeVec::new(Opts::new(name, help), label.as_slice())?;
        for (key, value) in values {
            gauge.with_label_values(label.map(|_| key).as_slice()).set(*value as f64);
        }
        registry.register(Box::new(gauge))
    };
    let by_platform = |name, help, values: &[u64; 3]| {
        let values = Platform::VARIANTS.iter().map(|&platform| (platform.into(), values[platform as usize]));
        gauge(name, help, Some("platform"), &values.collect::<Vec<_>>())
    };
    by_platform(
        "queued_runs",
        "Runs that running campaigns still want, with those that workers already hold.",
        &census.queued_runs,
    )?;
    by_platform(
        "slots",
        "Slots of active workers. A worker counts for each platform that it serves.",
        &census.slots,
    )?;
    gauge("busy_slots", "Slots for which a worker holds a run.", None, &[("", census.busy_slots)])?;
    gauge("running_campaigns", "Campaigns that are running.", None, &[("", census.running_campaigns)])?;
    let count = |state: &WorkerState| (state.into(), census.workers.get(state).copied().unwrap_or(0));
    let workers: Vec<_> = WorkerState::VARIANTS.iter().map(count).collect();
    gauge("workers", "Workers that the coordinator knows.", Some("state"), &workers)?;
    gauge("store_bytes", "The disk that the farm's data takes.", Some("part"), &stored)?;
    gauge("free_disk_bytes", "The space left for it.", None, &[("", free)])?;

    let runs = IntCounterVec::new(
        Opts::new("runs_total", "Runs reported since the coordinator started."),
        &["outcome"],
    )?;
    let tally = census.tally;
    let outcomes = ["passed", "failed", "crashed", "timed_out", "skipped", "host_fault", "collision"];
    for (outcome, count) in outcomes.into_iter().zip([
        tally.passed,
        tally.failed,
        tally.crashed,
        tally.timed_out,
        tally.skipped,
        tally.host_faults,
        tally.collisions,
    ]) {
        runs.with_label_values(&[outcome]).inc_by(count);
    }
    registry.register(Box::new(runs))?;
    let lapsed = prometheus::IntCounter::new(
        "lapsed_leases_total",
        "Leases that were taken from workers that were silent or away.",
    )?;
    lapsed.inc_by(census.lapsed_leases);
    registry.register(Box::new(lapsed))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}
