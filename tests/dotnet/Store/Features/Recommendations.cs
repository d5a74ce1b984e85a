// It compares every product with every other.

namespace Store.Features;

public static class Recommendations
{
    public static long RankSimilar(int id, int among)
    {
        int[] traits = new int[among];
        for (int i = 0; i < among; i++)
        {
            traits[i] = (i + id) * 7919 % 1009;
        }
        long score = 0;
        foreach (int one in traits)
        {
            foreach (int other in traits)
            {
                score += (one - other) * (one - other) % 7;
            }
        }
        return score;
    }
}
