/*
 * @test id=testng
 * @run testng WithTestNg
 */

import org.testng.Assert;
import org.testng.annotations.DataProvider;
import org.testng.annotations.Test;

public class WithTestNg {
    @DataProvider
    Object[][] things() {
        return new Object[][] {{new Object()}, {new Object()}};
    }

    @Test(dataProvider = "things")
    public void compares(Object thing) {
        Assert.assertEquals(System.nanoTime(), 0L);
    }

    @Test
    public void passes() {}

    @Test
    public void raises() {
        throw new IllegalStateException("closed");
    }
}
