import java.io.File;
import java.net.NetworkInterface;

public class Everyday {
    public static void main(String[] args) throws Exception {
        File.createTempFile("everyday", null).delete();
        System.out.println("java sees " + NetworkInterface.getByName("lo").getName());
    }
}
