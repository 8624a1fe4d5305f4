.PHONY: demo probe test browser-test prerequisites

# The example suite has a race in it, so exit status 1, "a test failed", is the demo working.
# The hunt then finds the line of a race that hardly ever shows by itself.
demo: prerequisites
	cargo build --release --locked
	target/release/jtfarm run --data-dir target/demo -n 100 --flags '' --flags -XX:+UseParallelGC \
		examples/suite || test $$? -eq 1
	target/release/jtfarm hunt --data-dir target/demo examples/bugs/RepliesTooEarly.java

# The classes that disturbed tests call are kept compiled, so that jtfarm can be built without a JDK.
probe:
	cd disturb/java && javac --release 8 -g:none jtfarm/*.java java/lang/*.java && \
		sha256sum jtfarm/* java/lang/* >compiled.sha256

# Many tests wait for a timeout or a restart, so one more than there are cores keeps the cores busy.
test: prerequisites
	RUST_TEST_THREADS=$$(($$(nproc) + 1)) cargo test --workspace --locked --no-fail-fast

# The dashboard in Chromium, and the exports and metrics in other people's parsers.
browser-test: prerequisites
	@scripts/install-outside-tools
	cargo build --workspace --all-targets --locked
	PATH="$(CURDIR)/target/tools:$$PATH" /usr/bin/python3 -B -m unittest discover -v tests/outside

prerequisites:
	@scripts/install-prerequisites
