/*
 * @test id=write
 * @library /lib
 * @build Faults
 * @run main/othervm -XX:-CreateCoredumpOnCrash Faults write
 */

/*
 * @test id=fill
 * @library /lib
 * @build Faults
 * @run main/othervm -XX:-CreateCoredumpOnCrash -Xmx32m -XX:+CrashOnOutOfMemoryError Faults fill
 */

/*
 * @test id=option
 * @library /lib
 * @build Faults
 * @run main/othervm -XX:+NoSuchOption Faults 0
 */

/*
 * @test id=collectors
 * @library /lib
 * @build Faults
 * @run main/othervm -XX:+UseSerialGC -XX:+UseParallelGC Faults 0
 */

/*
 * @test id=library
 * @library /lib
 * @build Faults
 * @run main Faults library
 */

/*
 * @test id=recording
 * @library /lib
 * @build Faults
 * @run main Faults recording
 */

/*
 * @test id=exit
 * @library /lib
 * @build Faults
 * @run main/othervm Faults 3
 */

/*
 * @test id=agent
 * @library /lib
 * @build Faults
 * @run main Faults kill
 */

/*
 * @test id=nativepath
 * @run main/native Direct
 */

/*
 * @test id=tag
 * @run nonsense Direct
 */

public class Direct {}
