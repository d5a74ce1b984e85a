// A little of everything that changes where a method begins.
using System.Threading.Tasks;

namespace Seeds;

public class Waits
{
    public static async Task<int> CountAsync(int left)
    {
        const int Step = 2;
        while (left > 0)
        {
            await Task.Delay(left -= Step);
#line 500 "Other.cs"
            left--;
#line default
        }
        return left;
    }
}
