/*
 * @test id=one
 * @library /lib
 * @build Broken
 * @run main Uncompiled
 */

/*
 * @test id=two
 * @library /lib
 * @compile lib/Broken.java
 */

public class Uncompiled {}
