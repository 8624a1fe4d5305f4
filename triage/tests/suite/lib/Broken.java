public class Broken {
    int size = absent();
}
