.PHONY: demo test prerequisites

# The example suite has a race in it, so exit status 1, "a test failed", is the demo working.
demo: prerequisites
	cargo build --release --locked
	target/release/jtfarm run --data-dir target/demo -n 100 --flags '' --flags -XX:+UseParallelGC \
		examples/suite || test $$? -eq 1

test: prerequisites
	cargo test --workspace --locked

prerequisites:
	@scripts/install-prerequisites
