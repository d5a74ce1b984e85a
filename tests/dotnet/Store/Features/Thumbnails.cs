// Each picture gets a new buffer of its full size.

namespace Store.Features;

public static class Thumbnails
{
    record struct Pixel(byte Red, byte Green, byte Blue, byte Alpha);

    public static int Render(int id, int side)
    {
        var canvas = new Pixel[side * side];
        for (int i = 0; i < side; i++)
        {
            canvas[i * side + i] = new Pixel((byte)id, 0, 0, 255);
        }
        return canvas.Length;
    }
}
