public class Main {
    record Vec(double x, double y, double z) {
        Vec plus(Vec o) { return new Vec(x + o.x, y + o.y, z + o.z); }
        Vec minus(Vec o) { return new Vec(x - o.x, y - o.y, z - o.z); }
        Vec times(double k) { return new Vec(x * k, y * k, z * k); }
        double dot(Vec o) { return x * o.x + y * o.y + z * o.z; }
        Vec unit() { return times(1.0 / Math.sqrt(dot(this))); }
    }

    record Ray(Vec from, Vec along) {}
    record Sphere(Vec centre, double radius, Vec colour) {}
    record Hit(double distance, Sphere sphere) {}

    // Negative for a miss.
    static double meet(Sphere sphere, Ray ray) {
        Vec offset = sphere.centre.minus(ray.from);
        double middle = offset.dot(ray.along);
        double square = middle * middle - offset.dot(offset) + sphere.radius * sphere.radius;
        if (square < 0.0) return -1;
        double distance = middle - Math.sqrt(square);
        return distance > 0.001 ? distance : -1;
    }

    static Hit nearest(Sphere[] scene, Ray ray) {
        Hit best = null;
        for (Sphere sphere : scene) {
            double distance = meet(sphere, ray);
            if (distance > 0 && (best == null || distance < best.distance)) best = new Hit(distance, sphere);
        }
        return best;
    }

    static Vec trace(Sphere[] scene, Ray ray, int depth) {
        Hit hit = nearest(scene, ray);
        if (hit == null) return new Vec(0.1, 0.1, 0.2);
        Vec point = ray.from.plus(ray.along.times(hit.distance));
        Vec normal = point.minus(hit.sphere.centre).unit();
        Vec toLight = new Vec(5.0, 9.0, -3.0).minus(point).unit();
        boolean lit = nearest(scene, new Ray(point, toLight)) == null;
        Vec colour = hit.sphere.colour.times(lit ? Math.abs(normal.dot(toLight)) : 0.1);
        if (depth == 0) return colour;
        Vec mirrored = ray.along.minus(normal.times(2.0 * ray.along.dot(normal)));
        return colour.plus(trace(scene, new Ray(point, mirrored), depth - 1).times(0.5));
    }

    public static void main(String[] args) {
        int n = Integer.parseInt(args[0]);
        Sphere[] scene = new Sphere[16];
        for (int i = 0; i < 16; i++) {
            Vec centre = new Vec(i % 4 * 2.0 - 3.0, i / 4 * 2.0 - 3.0, 7.0 + i % 3);
            scene[i] = new Sphere(centre, 0.9, new Vec(i / 16.0, 0.5, 0.25));
        }
        Vec eye = new Vec(0, 0, 0), total = eye;
        for (int row = 0; row < n; row++) {
            for (int column = 0; column < n; column++) {
                Vec along = new Vec((double) column / n - 0.5, (double) row / n - 0.5, 1.0);
                total = total.plus(trace(scene, new Ray(eye, along.unit()), 4));
            }
        }
        System.out.println((long) total.x + " " + (long) total.y + " " + (long) total.z);
    }
}
