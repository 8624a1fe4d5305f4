#!/bin/sh
# @test
# @summary The heap is larger than the memory that the process may have.

ulimit -d 400000
"$TESTJAVA/bin/java" -XX:+UseSerialGC -Xms1g -Xmx1g -version
